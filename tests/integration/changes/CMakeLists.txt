gradgate_test(integration_changes)
target_include_directories(integration_changes_tests PRIVATE ../../probe)
