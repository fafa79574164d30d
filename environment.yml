name: gradgate
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - gxx_linux-64=15
  - cmake
  - ninja
  - ccache
  # The gate. All are header-only or static, so the program ships alone.
  - libboost-devel=1.91
  - nlohmann_json
  - cli11
  - fmt
  - yaml-cpp-static=0.8
  - libprotobuf=7.35 # For upb, whose interface changes between releases.
  - libsqlite
  - plotly
  # The built-in trainer
  - pytorch=2.13.0=cpu*
  - openmpi=5
  # Subjects and tests
  - python=3.12
  - transformers=5.17
  - accelerate
  - gtest
  - gmock
  - pytest
  - jsonschema
  - pip
