gradgate_test(logs gradgate_judge)
