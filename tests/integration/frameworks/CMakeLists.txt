gradgate_test(integration_frameworks)
target_include_directories(integration_frameworks_tests PRIVATE ../../probe)
