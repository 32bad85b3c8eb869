file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
target_sources(elkhorn_core PRIVATE ${sources})
set_source_files_properties(handles/device.c TARGET_DIRECTORY elkhorn_core PROPERTIES
                            COMPILE_DEFINITIONS ELK_VERSION="${PROJECT_VERSION}")

find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(SODIUM QUIET IMPORTED_TARGET GLOBAL libsodium)
endif()
if(SODIUM_FOUND)
  target_link_libraries(elkhorn_core PUBLIC PkgConfig::SODIUM)
  set_source_files_properties(handles/signature.c TARGET_DIRECTORY elkhorn_core PROPERTIES
                              COMPILE_DEFINITIONS ELK_HAVE_SODIUM)
else()
  elkhorn_leave_out("signatures" libsodium-dev)
endif()
