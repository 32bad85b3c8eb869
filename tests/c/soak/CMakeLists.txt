# No test of its own: drive.py gives it models and a server, and judges what it prints.
add_executable(soak soak.c burst.c lane.c)
target_include_directories(soak PRIVATE ..)
target_compile_definitions(soak PRIVATE _GNU_SOURCE)
target_link_libraries(soak PRIVATE elkhorn Threads::Threads)
set_target_properties(soak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
