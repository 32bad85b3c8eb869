target_sources(elkhorn_core PRIVATE drivers.c cpu/cpu.c cpu/program.c cpu/selftest.c remote/driver.c)
add_subdirectory(edgetpu)
