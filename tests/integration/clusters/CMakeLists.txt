gradgate_test(integration_clusters)
target_include_directories(integration_clusters_tests PRIVATE ../../reports)
