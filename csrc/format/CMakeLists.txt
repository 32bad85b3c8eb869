file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
target_sources(elkhorn_core PRIVATE ${sources})
