channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch=2.5.1=cpu_mkl*
  - transformers=4.49.0
  - accelerate=1.2.1
  - numpy<2.2
  - pip
