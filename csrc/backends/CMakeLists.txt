target_sources(elkhorn_core PRIVATE drivers.c cpu/cpu.c cpu/program.c)
add_subdirectory(edgetpu)
