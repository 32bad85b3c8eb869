elkhorn_test(test_thread_pool test_thread_pool.c)
elkhorn_test(test_sha256 test_sha256.c)
elkhorn_test(test_background test_background.c)
elkhorn_test(test_os test_os.c)
