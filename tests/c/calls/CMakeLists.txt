elkhorn_test(test_public_calls test_public_calls.c)
elkhorn_test(test_public_image test_public_image.c)

add_test(NAME write_call_models COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/write_models.py)
set_tests_properties(write_call_models PROPERTIES FIXTURES_SETUP call_models
                     ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests)
set_tests_properties(test_public_calls PROPERTIES FIXTURES_REQUIRED call_models)
