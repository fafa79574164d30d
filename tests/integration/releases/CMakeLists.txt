gradgate_test(integration_releases)
target_include_directories(integration_releases_tests PRIVATE ../../probe)
