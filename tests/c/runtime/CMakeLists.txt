# The runtime, pools and pipelines alone, on a backend of the tests' own, so that `make test-threads`
# is quick to build.
set(csrc ${PROJECT_SOURCE_DIR}/csrc)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${csrc}/base/*.c ${csrc}/runtime/*.c
     ${csrc}/backends/composite/*.c)
add_library(runtime_alone OBJECT ${sources} ${csrc}/format/description.c
            ${csrc}/format/tensor.c fake_backend.c)
target_include_directories(runtime_alone PUBLIC ${csrc} ${csrc}/include ..)
target_compile_definitions(runtime_alone PUBLIC _GNU_SOURCE PRIVATE ELK_VERSION="0")
target_link_libraries(runtime_alone PUBLIC Threads::Threads m)

add_custom_target(runtime_tests)
foreach(name test_scheduler test_admission test_calls test_completion test_handles test_pipeline
             test_pool test_state test_waits)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE runtime_alone)
  add_dependencies(runtime_tests ${name})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS runtime)
endforeach()
target_sources(test_calls PRIVATE echo_device.c)
