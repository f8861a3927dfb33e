vmesh_executable(vmesh-unittests . LINK VMeshExecutionEngine VMeshReference GTest::gtest)
set_property(SOURCE PlacementTest.cpp
             PROPERTY COMPILE_DEFINITIONS VMESH_EXAMPLES_DIR="${PROJECT_SOURCE_DIR}/examples")
