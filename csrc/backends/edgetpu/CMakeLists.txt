# What every Edge TPU shares, and a folder for each bus.
file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(elkhorn_core PRIVATE ${sources})

file(GLOB buses CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(bus ${buses})
  cmake_path(GET bus PARENT_PATH bus)
  add_subdirectory(${bus})
endforeach()
