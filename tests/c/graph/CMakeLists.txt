elkhorn_test(test_arena test_arena.c)

elkhorn_test(test_operator_table test_operator_table.c)
target_compile_definitions(test_operator_table
                           PRIVATE MANUAL_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")

# These read the models that write_models.py leaves in their working directory.
add_test(NAME write_models COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/write_models.py)
set_tests_properties(write_models PROPERTIES FIXTURES_SETUP models
                     ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests)
elkhorn_test(test_graph test_graph.c)
elkhorn_test(test_plans test_plans.c)
set_tests_properties(test_graph test_plans PROPERTIES FIXTURES_REQUIRED models)
