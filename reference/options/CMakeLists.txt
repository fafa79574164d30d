gradgate_gate_library(options)
target_link_libraries(gradgate_options PUBLIC gradgate_model) # Its header names a Precision.
