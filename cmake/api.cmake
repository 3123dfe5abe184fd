# The shared library that C programs use, and what `cmake --install` puts beside it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(GLOB sources CONFIGURE_DEPENDS src/api/*.c)
add_library(api SHARED ${sources})
target_include_directories(api PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_definitions(api PRIVATE TW_VERSION="${PROJECT_VERSION}")
target_link_libraries(api PRIVATE tilewright)
# It is never unloaded, since its threads outlive a launch.
target_link_options(api PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(api PROPERTIES OUTPUT_NAME tilewright EXPORT_NAME tilewright
                                     VERSION ${PROJECT_VERSION} SOVERSION 0)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/Tilewright)
write_basic_package_version_file(TilewrightConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS api EXPORT Tilewright)
install(DIRECTORY include/tilewright TYPE INCLUDE)
install(EXPORT Tilewright NAMESPACE Tilewright:: FILE TilewrightConfig.cmake
        DESTINATION ${package_directory})
install(FILES ${PROJECT_BINARY_DIR}/TilewrightConfigVersion.cmake DESTINATION ${package_directory})

# Its paths are relative, so that they hold for any --prefix.
file(RELATIVE_PATH includes_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tilewright.pc.in tilewright.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilewright.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
