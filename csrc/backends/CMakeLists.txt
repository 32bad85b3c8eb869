file(GLOB sources CONFIGURE_DEPENDS *.c cpu/*.c pipeline/*.c pool/*.c remote/*.c)
target_sources(elkhorn_core PRIVATE ${sources})
add_subdirectory(edgetpu)
