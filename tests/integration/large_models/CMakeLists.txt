gradgate_test(integration_large_models)
target_include_directories(integration_large_models_tests PRIVATE ../../probe)
