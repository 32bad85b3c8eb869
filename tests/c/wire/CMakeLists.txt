if(TARGET elkhorn_wire)
  elkhorn_test(test_decode test_decode.c)
  target_link_libraries(test_decode PRIVATE elkhorn_wire)
endif()
