gradgate_test(integration_packages)
target_include_directories(integration_packages_tests PRIVATE ../../reports)
target_compile_definitions(integration_packages_tests PRIVATE GRADGATE_COMPILER="${CMAKE_CXX_COMPILER}")
