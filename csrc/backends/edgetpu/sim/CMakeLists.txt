target_sources(elkhorn_core PRIVATE control.c core.c driver.c pipes.c script.c twin.c)
