file(GLOB sources CONFIGURE_DEPENDS *.c operators/*.c operators/*/*.c)
target_sources(elkhorn_core PRIVATE ${sources})
