# It reads logs of millions of steps, so it is built at -O2, which the precompiled headers are not.
gradgate_library(trace LINK gradgate_common)
target_compile_options(gradgate_trace PRIVATE -O2)
