// Each round reads the one before at two indices, so emitting it all in place would double the code
// with every round.
// RUN: %python %S/Inputs/shifted_reads.py 40 > %t.mlir
// RUN: vmesh-opt %t.mlir --vmesh-to-kernels | %python -c "import sys; assert len(sys.stdin.readlines()) < 10000"
// RUN: vmesh-run %t.mlir | FileCheck %s

// CHECK: [40, 41, 42]
