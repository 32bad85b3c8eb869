# The kernel harness. It needs only the kernels, so that it is quick to cross-compile.
file(GLOB checks CONFIGURE_DEPENDS check_*.c)
set(base ${PROJECT_SOURCE_DIR}/csrc/base)
add_executable(kernel_harness harness.c ${checks} ${base}/memory.c ${base}/public_status.c)
target_include_directories(kernel_harness PRIVATE . .. ${base}/.. ${base}/../include)
target_compile_definitions(kernel_harness PRIVATE _GNU_SOURCE)
target_link_libraries(kernel_harness PRIVATE elkhorn_os m)
set_target_properties(kernel_harness PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_test(NAME kernel_harness COMMAND kernel_harness)
set_tests_properties(kernel_harness PROPERTIES TIMEOUT 300)

# The x86 levels that this processor lacks are compiled through SIMDe, on top of the highest that it
# has. -DELKHORN_HAS_avx512=OFF, for example, emulates a level that it does have.
set(objects $<TARGET_OBJECTS:elkhorn_kernels>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  include(CheckCSourceRuns)
  set(levels avx2 avx512 avx512vnni)
  set(features avx2 avx512bw avx512vnni)
  foreach(level feature IN ZIP_LISTS levels features)
    check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"${feature}\"); }"
                        ELKHORN_HAS_${level})
    if(ELKHORN_HAS_${level} AND NOT emulated)
      get_target_property(native_flags elkhorn_kernels ${level}_flags)
      continue()
    endif()
    list(APPEND emulated ${level})
    get_target_property(sources elkhorn_kernels ${level}_sources)
    target_sources(kernel_harness PRIVATE ${sources})
    # SIMDe writes the instructions that wrap as signed arithmetic.
    set_source_files_properties(${sources} PROPERTIES
                                COMPILE_OPTIONS "${native_flags};-O1;-fwrapv;-Wno-psabi"
                                COMPILE_DEFINITIONS ELK_EMULATED_INTRINSICS="emulation.h")
    set(objects "$<FILTER:${objects},EXCLUDE,_${level}\\.c\\.o$>")
  endforeach()
endif()
list(LENGTH emulated emulated_count)
target_compile_definitions(kernel_harness PRIVATE EMULATED_LEVELS=${emulated_count})
target_sources(kernel_harness PRIVATE ${objects})
