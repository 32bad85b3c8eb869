target_sources(elkhorn_core PRIVATE description.c)
target_sources(elkhorn_core PRIVATE flatbuffer.c flexbuffer.c tensor.c)
