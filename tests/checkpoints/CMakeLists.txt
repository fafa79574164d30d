gradgate_test(checkpoints)
target_include_directories(checkpoints_tests PRIVATE ../probe)
