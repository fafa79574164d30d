gradgate_test(integration_pinning)
target_include_directories(integration_pinning_tests PRIVATE ../..)
