file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(elkhorn_core PRIVATE ${sources})
