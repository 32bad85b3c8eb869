target_sources(elkhorn_core PRIVATE description.c)
