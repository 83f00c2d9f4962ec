cmake_minimum_required(VERSION 3.29)
project(trtmend VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The standard library's assertions stay on: a wrong index must stop the program, not yield a wrong model.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -D_GLIBCXX_ASSERTIONS")
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror)

find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(re2 CONFIG REQUIRED)
find_package(Iconv REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)
find_path(ONNXRUNTIME_HEADERS core/session/onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime REQUIRED)

include(cmake/generate.cmake)
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/[^/]*$")
add_library(trtmend_library STATIC ${library_sources})
target_include_directories(trtmend_library PUBLIC src ${generated_dir})
target_include_directories(trtmend_library SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(trtmend_library
  PUBLIC fmt::fmt
  PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf ${ONNXRUNTIME_LIBRARY} nlohmann_json::nlohmann_json ${ZIP_LIBRARY}
    re2::re2 Iconv::Iconv)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(trtmend ${cli_sources})
target_link_libraries(trtmend PRIVATE trtmend_library CLI11::CLI11)

find_package(GTest CONFIG)
if(GTest_FOUND)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/unit/*.cpp)
  add_executable(trtmend_tests EXCLUDE_FROM_ALL ${test_sources})
  target_link_libraries(trtmend_tests PRIVATE trtmend_library GTest::gtest_main GTest::gmock)
  target_compile_definitions(trtmend_tests PRIVATE TRTMEND_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()
