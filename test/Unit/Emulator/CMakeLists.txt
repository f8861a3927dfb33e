# An object library, since nothing refers to a test.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(VMeshEmulatorTests OBJECT ${sources})
target_link_libraries(VMeshEmulatorTests PRIVATE VMeshCudaHeaders GTest::gtest)
target_link_libraries(vmesh-unittests PRIVATE VMeshEmulatorTests)
