gradgate_test(logs gradgate_judge)
add_dependencies(logs_tests gradgate)
