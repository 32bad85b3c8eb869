target_sources(elkhorn_core PRIVATE drivers.c cpu/cpu.c cpu/program.c cpu/selftest.c group.c
               pipeline/pipeline.c pipeline/wiring.c
               pool/choice.c pool/driver.c pool/latecomers.c pool/names.c pool/pool.c
               pool/program.c pool/takeover.c remote/driver.c)
add_subdirectory(edgetpu)
