file(GLOB sources CONFIGURE_DEPENDS *.c cpu/*.c composite/*.c composite/*/*.c remote/*.c)
target_sources(elkhorn_core PRIVATE ${sources})
add_subdirectory(edgetpu)
