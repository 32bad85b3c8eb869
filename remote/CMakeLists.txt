# Remote inference: the generated protocol, the wire layer, and each end that builds on them.
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(GRPC QUIET IMPORTED_TARGET grpc)
  pkg_check_modules(WIRE_LIBRARIES QUIET IMPORTED_TARGET libprotobuf-c libsodium)
endif()
find_program(PROTOC protoc)
find_program(PROTOC_GEN_C protoc-gen-c)
if(NOT (GRPC_FOUND AND WIRE_LIBRARIES_FOUND AND PROTOC AND PROTOC_GEN_C))
  elkhorn_leave_out(
    "remote inference"
    "libgrpc-dev libprotobuf-c-dev protobuf-c-compiler protobuf-compiler libsodium-dev")
  return()
endif()

# A gRPC outside the system's folders, such as conda's, has to be found at run time too.
if(NOT CMAKE_CROSSCOMPILING AND NOT GRPC_LIBDIR IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
  set(grpc_rpath ${GRPC_LIBDIR})
endif()

set(schema ${PROJECT_SOURCE_DIR}/schema)
set(generated ${PROJECT_BINARY_DIR}/generated)
foreach(name elkhorn health inference)
  # At configure time, so that clang-tidy finds the headers without a build.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schema}/${name}.proto)
  if(${schema}/${name}.proto IS_NEWER_THAN ${generated}/${name}.pb-c.c)
    file(MAKE_DIRECTORY ${generated})
    execute_process(COMMAND ${PROTOC} --plugin=${PROTOC_GEN_C} --proto_path=${schema}
                            --c_out=${generated} ${name}.proto COMMAND_ERROR_IS_FATAL ANY)
  endif()
  list(APPEND protocol_sources ${generated}/${name}.pb-c.c)
endforeach()

# It has gRPC's headers but not its library, which the server shares and the client keeps private.
file(GLOB wire_sources CONFIGURE_DEPENDS wire/*.c)
add_library(elkhorn_wire STATIC ${wire_sources} ${protocol_sources})
target_include_directories(elkhorn_wire PUBLIC . ${PROJECT_SOURCE_DIR}/csrc/include)
target_include_directories(elkhorn_wire SYSTEM PUBLIC ${generated} ${GRPC_INCLUDE_DIRS})
target_compile_definitions(elkhorn_wire PUBLIC _GNU_SOURCE)
target_link_libraries(elkhorn_wire PUBLIC PkgConfig::WIRE_LIBRARIES)

add_subdirectory(client)
add_subdirectory(server)
