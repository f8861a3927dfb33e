# The target vmesh-wheel, and the component Wheel: a package that needs no LLVM where it runs.
#
# LLVM is linked once, statically, into libvmesh_compiler. So are the tools, each with its `main`
# renamed, and the programs in bin/ only call those.

file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
if(NOT archives MATCHES "libMLIRIR\\.a" OR NOT archives MATCHES "libLLVMCore\\.a")
  message(FATAL_ERROR "A wheel needs LLVM's and MLIR's static libraries, in ${LLVM_LIBRARY_DIR}")
endif()
find_library(VMESH_ZLIB NAMES libz.a libz.so.1 REQUIRED)
find_library(VMESH_ZSTD NAMES libzstd.a libzstd.so.1 REQUIRED)
set(upstream -Wl,--start-group ${archives} -Wl,--end-group ${VMESH_ZLIB} ${VMESH_ZSTD})
target_link_libraries(VMeshUpstream INTERFACE ${upstream})

# Another LLVM in the process, such as Triton's, must not meet this one.
file(CONFIGURE OUTPUT wheel/exports.map CONTENT "{ global: vmesh_*; local: *; };")
target_link_options(vmesh_compiler PRIVATE -Wl,--gc-sections
                    -Wl,--version-script=${PROJECT_BINARY_DIR}/wheel/exports.map)

add_custom_target(vmesh-wheel DEPENDS vmesh-python vmesh_runtime)
if(TARGET vmesh_mpi)
  add_dependencies(vmesh-wheel vmesh_mpi)
endif()

function(vmesh_move_into_library tool)
  string(MAKE_C_IDENTIFIER ${tool}_main main)
  set(object ${PROJECT_BINARY_DIR}/wheel/${tool}.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_LINKER} -r $<TARGET_OBJECTS:${tool}> -o ${object}
    COMMAND ${CMAKE_OBJCOPY} --redefine-sym main=${main} ${object}
    DEPENDS $<TARGET_OBJECTS:${tool}>
    COMMAND_EXPAND_LISTS)
  add_custom_target(${tool}-object DEPENDS ${object})
  add_dependencies(vmesh_compiler ${tool}-object)
  get_target_property(libraries ${tool} LINK_LIBRARIES)
  target_link_libraries(vmesh_compiler PRIVATE ${object} ${libraries})

  file(CONFIGURE OUTPUT wheel/${tool}.c @ONLY CONTENT [[
int @main@(int argc, char **argv);
int main(int argc, char **argv) { return @main@(argc, argv); }
]])
  add_executable(${tool}-launcher ${PROJECT_BINARY_DIR}/wheel/${tool}.c)
  target_link_libraries(${tool}-launcher PRIVATE vmesh_compiler)
  string(REPLACE vmesh- "" short_name ${tool})
  set_target_properties(${tool}-launcher PROPERTIES
                        OUTPUT_NAME ${tool} EXPORT_NAME ${short_name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/wheel/bin
                        INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
  add_dependencies(vmesh-wheel ${tool}-launcher)
  install(TARGETS ${tool}-launcher EXPORT launchers COMPONENT Wheel)
endfunction()

foreach(tool vmesh-compile vmesh-lsp-server vmesh-opt vmesh-run)
  vmesh_move_into_library(${tool})
endforeach()
install(EXPORT launchers FILE vmeshTools.cmake NAMESPACE vmesh::
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/vmesh COMPONENT Wheel)

# An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH, so no other build takes its place.
target_link_options(vmesh-python PRIVATE -Wl,--disable-new-dtags)
set_target_properties(vmesh-python PROPERTIES INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
install(TARGETS vmesh-python LIBRARY DESTINATION . COMPONENT Wheel)
install(TARGETS vmesh_compiler LIBRARY COMPONENT Wheel)
install(FILES include/vmesh-c/compiler.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/vmesh-c COMPONENT Wheel)
