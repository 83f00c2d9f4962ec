# What building trtmend needs. scripts/trtmend installs it into .toolchain/env.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler=2.0.0
  - gxx=15
  - cmake=4
  - ninja=1
  - ccache=4
  - mold=2
  - onnxruntime-cpp=1.24.2=*cpu*
  - libonnx=1.22.0
  - cli11=2.7
  - fmt=12
  - nlohmann_json=3.12
  - libzip=1
  - zlib=1
  - gtest=1
  - python=3.12
  - pip
