gradgate_test(common)
