# What `cmake --install` puts where. Each part is a component:
#
#   Runtime       libvmesh_runtime, which is all that a compiled library needs
#   Mpi           the plug-in that it loads for MPI
#   Tools         the programs, which need LLVM's and MLIR's shared libraries
#   Development   the C headers, and the package for find_package(vmesh)

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/vmesh)
set_target_properties(vmesh_runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(vmesh-compile PROPERTIES EXPORT_NAME compile)
set_target_properties(vmesh-compile vmesh-run vmesh-opt vmesh-lsp-server
                      PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS vmesh_runtime EXPORT runtime
        LIBRARY COMPONENT Runtime NAMELINK_COMPONENT Development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET vmesh_mpi)
  set_target_properties(vmesh_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS vmesh_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT Mpi)
endif()
install(TARGETS vmesh-compile EXPORT tools COMPONENT Tools)
install(TARGETS vmesh-run vmesh-opt vmesh-lsp-server COMPONENT Tools)

install(FILES include/vmesh-c/runtime.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/vmesh-c COMPONENT Development)
install(FILES include/vmesh/Base/custom_call.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/vmesh/Base COMPONENT Development)

write_basic_package_version_file(${PROJECT_BINARY_DIR}/vmeshConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES cmake/vmeshConfig.cmake ${PROJECT_BINARY_DIR}/vmeshConfigVersion.cmake
        DESTINATION ${package_folder} COMPONENT Development)
install(EXPORT runtime FILE vmeshRuntime.cmake NAMESPACE vmesh::
        DESTINATION ${package_folder} COMPONENT Development)
install(EXPORT tools FILE vmeshTools.cmake NAMESPACE vmesh::
        DESTINATION ${package_folder} COMPONENT Tools)
