gradgate_gate_library(trace)
target_compile_options(gradgate_trace PRIVATE -O2) # It reads logs of millions of steps.
