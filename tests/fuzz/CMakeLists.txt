# The fuzz targets. `make fuzz` links them with libFuzzer; any other build replays them as tests.
add_test(NAME write_seeds COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/write_seeds.py seeds)
set_tests_properties(write_seeds PROPERTIES FIXTURES_SETUP seeds
                     ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests)
add_custom_target(fuzzers)

# The vector kernels keep the sanitizers but do not guide the search, for speed. Without the macro,
# which only GCC defines, they are unrolled and take many minutes to compile.
if(ELKHORN_SANITIZE MATCHES fuzzer)
  file(GLOB vector_kernels ${PROJECT_SOURCE_DIR}/csrc/kernels/*/*.c)
  set_property(SOURCE ${vector_kernels} TARGET_DIRECTORY elkhorn_kernels APPEND
               PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__)
endif()

# A replay tries `mutations` of each seed and each kept input. Sets `program` to the CMake target.
function(fuzz_target name mutations)
  if(ELKHORN_SANITIZE MATCHES fuzzer)
    set(program fuzz_${name})
    add_executable(${program} fuzz_${name}.c ${ARGN})
    target_link_options(${program} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${program})
  else()
    set(program replay_${name})
    add_executable(${program} fuzz_${name}.c ${ARGN} replay.c)
    add_test(NAME ${program}
             COMMAND ${program} ${mutations} seeds/${name} ${CMAKE_CURRENT_SOURCE_DIR}/kept/${name})
    set_tests_properties(${program} PROPERTIES TIMEOUT 300 FIXTURES_REQUIRED seeds)
  endif()
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/tests/c)
  target_link_libraries(${program} PRIVATE elkhorn_core)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(program ${program} PARENT_SCOPE)
endfunction()

elkhorn_test(test_seeds test_seeds.c)
set_tests_properties(test_seeds PROPERTIES FIXTURES_REQUIRED seeds)

fuzz_target(tflite 30 operands.c mutate_model.c)
fuzz_target(dwn1 40 operands.c mutate_model.c)
fuzz_target(flexbuffer 500)
fuzz_target(signature 100)
fuzz_target(usb 300)
target_link_options(${program} PRIVATE
                    LINKER:--wrap=elk_now_ns,--wrap=elk_sleep_until,--wrap=elk_tpu_backend_create)
if(TARGET elkhorn_wire)
  fuzz_target(wire 300)
  target_link_libraries(${program} PRIVATE elkhorn_wire)
endif()
