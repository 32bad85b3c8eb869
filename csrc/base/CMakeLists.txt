file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
target_sources(elkhorn_core PRIVATE ${sources})

# The server, the remote device and the Python extension cannot reach the library's hidden
# functions, so each links its own copy of the operating system layer.
file(GLOB os_sources CONFIGURE_DEPENDS os/posix/*.c)
add_library(elkhorn_os STATIC ${os_sources} status.c)
target_include_directories(elkhorn_os PUBLIC .. ../include)
target_compile_definitions(elkhorn_os PRIVATE _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_link_libraries(elkhorn_os PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(elkhorn_os INTERFACE LINKER:--exclude-libs,libelkhorn_os.a)
