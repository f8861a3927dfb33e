# The runtime's two shared libraries: the one that compiled programs link, and the MPI plug-in.

include(GNUInstallDirs)
option(VMESH_ENABLE_MPI "Build the MPI plug-in if MPI is found" ON)

set(runtime_folder ${PROJECT_SOURCE_DIR}/lib/Runtime)
set_property(SOURCE ${runtime_folder}/Wires/Mpi.cpp ${runtime_folder}/Wires/Mpi/MpiWire.cpp
             PROPERTY COMPILE_DEFINITIONS VMESH_RELEASE="${PROJECT_VERSION}"
                                          VMESH_LIBRARY_FOLDER="${CMAKE_INSTALL_LIBDIR}")

target_link_libraries(VMeshRuntimeCAPI PUBLIC VMeshCudaRuntime)

# Only compiled code calls the ABI, so a link to an archive would leave it out.
add_library(vmesh_runtime SHARED $<TARGET_OBJECTS:VMeshRuntimeCAPI> $<TARGET_OBJECTS:VMeshRuntime>
                                 $<TARGET_OBJECTS:VMeshCudaRuntime>)
target_link_libraries(vmesh_runtime PRIVATE VMeshRuntimeCAPI)
set(exports ${runtime_folder}/CAPI/exports.map)
target_link_options(vmesh_runtime PRIVATE -Wl,--version-script=${exports} -Wl,--no-undefined)
set_target_properties(vmesh_runtime PROPERTIES SOVERSION 1 LINK_DEPENDS ${exports}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})

if(VMESH_ENABLE_MPI)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(VMESH_ENABLE_MPI AND MPI_C_FOUND)
  add_library(vmesh_mpi MODULE ${runtime_folder}/Wires/Mpi/MpiWire.cpp)
  target_compile_definitions(vmesh_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(vmesh_mpi PRIVATE MPI::MPI_C)
  set_target_properties(vmesh_mpi PROPERTIES CXX_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
  add_dependencies(VMeshRuntime vmesh_mpi)
else()
  message(STATUS "Building without MPI: install libopenmpi-dev for --comm mpi")
endif()
