gradgate_test(stress gradgate_launch)
