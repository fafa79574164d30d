gradgate_test(pinning gradgate_model gradgate_scenario gradgate_launch)
add_dependencies(pinning_tests gradgate)
target_include_directories(pinning_tests PRIVATE ..)
