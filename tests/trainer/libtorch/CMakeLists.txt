# These link LibTorch, so they take the trainer's precompiled header and not that of the other tests.
function(gradgate_libtorch_test_program name)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  gradgate_compile(${name})
  target_precompile_headers(${name} REUSE_FROM gradgate_recorder)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

gradgate_libtorch_test_program(libtorch_tests oracle_test.cpp recorder_test.cpp sketch_test.cpp)
target_link_libraries(libtorch_tests PRIVATE gradgate_single gradgate_support)
add_dependencies(tests libtorch_tests)
# One test to CTest: loading LibTorch takes longer than any of them.
add_test(NAME RecorderAndOracle COMMAND libtorch_tests)
set_tests_properties(RecorderAndOracle PROPERTIES LABELS trainer TIMEOUT 600)

# trainer_tests starts this one under mpirun.
gradgate_libtorch_test_program(communicator_contract communicator_contract.cpp)
target_link_libraries(communicator_contract PRIVATE gradgate_comm GTest::gtest)
add_dependencies(trainer_tests communicator_contract)
