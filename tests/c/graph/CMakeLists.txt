elkhorn_test(test_arena test_arena.c)

elkhorn_test(test_operator_table test_operator_table.c)
target_compile_definitions(test_operator_table
                           PRIVATE MANUAL_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")

# It reads the model that write_models.py leaves in its working directory.
add_test(NAME write_models COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/write_models.py)
set_tests_properties(write_models PROPERTIES FIXTURES_SETUP models
                     ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests)
elkhorn_test(test_graph test_graph.c)
set_tests_properties(test_graph PROPERTIES FIXTURES_REQUIRED models)
