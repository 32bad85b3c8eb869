# elkhorn._core, on the limited API of Python 3.11.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include())"
                OUTPUT_VARIABLE numpy_include OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(_core MODULE ${sources})
target_compile_definitions(_core PRIVATE Py_LIMITED_API=0x030B0000)
target_include_directories(_core SYSTEM PRIVATE ${Python_INCLUDE_DIRS} ${numpy_include})
target_link_libraries(_core PRIVATE elkhorn_os elkhorn m)
set_target_properties(_core PROPERTIES PREFIX "" SUFFIX ".abi3.so" INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _core LIBRARY DESTINATION .)
