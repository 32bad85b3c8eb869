elkhorn_test(test_allocation_failures test_allocation_failures.c shortage.c)
foreach(name malloc calloc realloc reallocarray strdup posix_memalign mmap64 pthread_create)
  target_link_options(test_allocation_failures PRIVATE LINKER:--wrap=${name})
endforeach()

add_test(NAME write_allocation_models COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/write_models.py)
set_tests_properties(write_allocation_models PROPERTIES FIXTURES_SETUP allocation_models
                     ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests)
set_tests_properties(test_allocation_failures PROPERTIES FIXTURES_REQUIRED allocation_models
                     TIMEOUT 900)
