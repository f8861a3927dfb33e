vmesh_executable(vmesh-unittests . LINK VMeshExecutionEngine VMeshReference GTest::gtest)
target_compile_definitions(vmesh-unittests
                           PRIVATE VMESH_EXAMPLES_DIR="${PROJECT_SOURCE_DIR}/examples")
