gradgate_test(causes)
target_include_directories(causes_tests PRIVATE ../probe)
