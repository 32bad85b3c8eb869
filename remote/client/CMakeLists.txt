# libelkhorn-remote.so: the remote device, which the library loads on first use.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(elkhorn-remote MODULE ${sources})
target_include_directories(elkhorn-remote PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
target_compile_definitions(elkhorn-remote PRIVATE ELK_VERSION="${PROJECT_VERSION}")

# Two shared gRPC versions crash one process, so this one is private. Where there is no archive, as
# in conda, the shared library is the one that the rest of the environment uses too.
set(archives "")
set(shared ${GRPC_LIBRARIES})
foreach(name grpc gpr upb address_sorting)
  find_library(GRPC_ARCHIVE_${name} lib${name}.a PATHS ${GRPC_LIBDIR} NO_DEFAULT_PATH)
  if(GRPC_ARCHIVE_grpc AND GRPC_ARCHIVE_${name})
    list(APPEND archives ${GRPC_ARCHIVE_${name}})
    list(REMOVE_ITEM shared ${name})
  endif()
endforeach()
target_link_directories(elkhorn-remote PRIVATE ${GRPC_LIBRARY_DIRS})
target_link_libraries(elkhorn-remote PRIVATE elkhorn_wire elkhorn ${archives} ${shared}
                                             -l:libstdc++.so.6 m Threads::Threads)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(elkhorn-remote PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed
                                           LINKER:--gc-sections)
set_target_properties(elkhorn-remote PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN
                                                LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS elkhorn-remote LIBRARY DESTINATION lib)
