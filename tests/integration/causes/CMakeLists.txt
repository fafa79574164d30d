gradgate_test(integration_causes)
target_include_directories(integration_causes_tests PRIVATE ../../probe ../../causes)
