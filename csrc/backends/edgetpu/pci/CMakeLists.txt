target_sources(elkhorn_core PRIVATE bus.c driver.c host.c mapping.c node.c queue.c space.c)
