# The USB driver. Only its last step needs libusb, so the simulated device works without.
target_sources(elkhorn_core PRIVATE alarms.c bus.c drain.c driver.c exchange.c firmware.c holder.c
                                    linux.c port.c power.c schedule.c transport.c)

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(LIBUSB QUIET IMPORTED_TARGET GLOBAL libusb-1.0)
endif()
if(LIBUSB_FOUND)
  target_sources(elkhorn_core PRIVATE libusb_devices.c libusb_transport.c)
  target_compile_definitions(elkhorn_core PRIVATE ELK_HAVE_LIBUSB)
  target_link_libraries(elkhorn_core PUBLIC PkgConfig::LIBUSB)
else()
  elkhorn_leave_out("the USB driver" libusb-1.0-0-dev)
endif()
