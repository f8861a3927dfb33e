// RUN: not vmesh-opt %s --vmesh-generate-cpu=vector-bits=100 2>&1 | FileCheck %s
// RUN: not vmesh-opt %s --vmesh-to-cpu=vector-registers=4 2>&1 | FileCheck %s

// CHECK: error: needs 8 to 32 vector registers of 128, 256 or 512 bits
