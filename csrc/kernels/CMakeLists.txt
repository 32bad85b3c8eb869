# Portable kernels, and those of each level of this processor family. A file named *_LEVEL.c is
# compiled with that level's instructions, and is called only where the processor has them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(family x86)
  set(levels avx2 avx512 avx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(family arm)
  set(levels neon neondot)
endif()
set(avx2_flags -mavx2 -mfma)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(avx512vnni_flags ${avx512_flags} -mavx512vnni)
set(neondot_flags -march=armv8.2-a+dotprod)

# A target of their own, so that the kernel harness can be built without the rest of the core.
file(GLOB sources CONFIGURE_DEPENDS *.c matrix/*.c narrow/*.c elementwise/*.c image/*.c recurrent/*.c signal/*.c)
add_library(elkhorn_kernels OBJECT ${sources})
target_include_directories(elkhorn_kernels PUBLIC .. ../include)
target_compile_definitions(elkhorn_kernels PUBLIC _GNU_SOURCE)
# With no optimisation at all, GCC 12 crashes on the widest vector conversions.
target_compile_options(elkhorn_kernels PRIVATE $<$<CONFIG:Debug>:-Og>)
target_sources(elkhorn_core INTERFACE $<TARGET_OBJECTS:elkhorn_kernels>)

foreach(level ${levels})
  file(GLOB sources CONFIGURE_DEPENDS ${family}/*_${level}.c)
  target_sources(elkhorn_kernels PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${${level}_flags}")
  set_target_properties(elkhorn_kernels PROPERTIES ${level}_sources "${sources}"
                                                   ${level}_flags "${${level}_flags}")
endforeach()
