gradgate_test(integration_dashboard gradgate_model gradgate_reports)
target_include_directories(integration_dashboard_tests PRIVATE ../../reports)
