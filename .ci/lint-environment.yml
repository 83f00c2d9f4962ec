channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1
  - clang-22=22.1 # For its built-in headers, which clang-tidy needs.
  - ruff=0.16
  - mypy=2.3
