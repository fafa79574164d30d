channels:
  - conda-forge
dependencies:
  - python=3.9
  - pytorch=2.5.1=cpu_mkl*
