gradgate_test(integration_checkpoints)
target_include_directories(integration_checkpoints_tests PRIVATE ../../probe ../../checkpoints)
