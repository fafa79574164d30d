# It reads logs of millions of steps, so it is built at -O2, which the precompiled headers are not.
gradgate_library(logs LINK gradgate_common PRIVATE gradgate_model gradgate_trace)
target_compile_options(gradgate_logs PRIVATE $<$<CONFIG:Release>:-O2>)
