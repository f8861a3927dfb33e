# The runner of the GPU kit, which docs/gpu-kit.md describes.

add_library(VMeshKit OBJECT Card.cpp Case.cpp Library.cpp Main.cpp Trial.cpp)
target_link_libraries(VMeshKit PRIVATE VMeshCudaHeaders)
target_compile_options(VMeshKit PRIVATE -O2)

# It runs programs through the shared runtime, and takes from the archive only the code that opens
# NVIDIA's libraries.
add_executable(vmesh-kit InstalledBackend.cpp)
target_link_libraries(vmesh-kit PRIVATE VMeshKit vmesh_runtime VMeshCudaRuntime)
set_target_properties(vmesh-kit PROPERTIES BUILD_RPATH $ORIGIN)

# The emulator needs LLVM, so this one is only for testing the kit. It holds the whole runtime, and
# the libraries that it loads find that first.
add_executable(vmesh-kit-emulated EmulatedBackend.cpp $<TARGET_OBJECTS:VMeshRuntimeCAPI>
                                  $<TARGET_OBJECTS:VMeshRuntime> $<TARGET_OBJECTS:VMeshCudaRuntime>)
target_link_libraries(vmesh-kit-emulated PRIVATE VMeshKit VMeshRuntimeCAPI VMeshEmulator)
target_link_options(vmesh-kit-emulated PRIVATE "LINKER:--export-dynamic-symbol=vmesh_*")
