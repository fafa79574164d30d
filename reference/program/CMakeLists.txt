add_executable(gradgate-trainer gate_connection.cpp job.cpp main.cpp)
gradgate_compile(gradgate-trainer)
target_compile_options(gradgate-trainer PRIVATE -O0) # It runs once a job.
target_link_libraries(gradgate-trainer PRIVATE gradgate_single gradgate_faults)
target_precompile_headers(gradgate-trainer REUSE_FROM gradgate_recorder)
set_target_properties(gradgate-trainer PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
