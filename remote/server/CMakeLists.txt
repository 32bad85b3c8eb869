# elkhorn-server, which sees only the library's public header, and base/os/.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
# gRPC needs it too, so it is always there.
pkg_check_modules(SSL REQUIRED QUIET IMPORTED_TARGET openssl)
add_executable(elkhorn-server ${sources})
target_link_libraries(elkhorn-server PRIVATE elkhorn_wire elkhorn_os elkhorn PkgConfig::GRPC
                                             PkgConfig::SSL)
target_link_options(elkhorn-server PRIVATE LINKER:--as-needed)
set_target_properties(elkhorn-server PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;${grpc_rpath}"
                                                RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS elkhorn-server RUNTIME DESTINATION bin)
