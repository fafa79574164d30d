gradgate_test(judge gradgate_gate)
