target_sources(elkhorn_core PRIVATE clock.c dtype.c file.c heap.c log.c memory.c status.c thread.c
                                    thread_pool.c)
