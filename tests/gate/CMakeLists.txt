gradgate_test(gate)
