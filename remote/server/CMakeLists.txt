# elkhorn-server, which sees only the library's public header, and base/os/.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(elkhorn-server ${sources})
target_link_libraries(elkhorn-server PRIVATE elkhorn_wire elkhorn_os elkhorn PkgConfig::GRPC)
target_link_options(elkhorn-server PRIVATE LINKER:--as-needed)
set_target_properties(elkhorn-server PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;${grpc_rpath}"
                                                RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS elkhorn-server RUNTIME DESTINATION bin)
