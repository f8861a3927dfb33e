// RUN: vmesh-opt %s --vmesh-specialize=shapes=5x3 | FileCheck %s --implicit-check-not='?'
// RUN: not vmesh-opt %s --vmesh-specialize=shapes=5y3 2>&1 | FileCheck %s --check-prefix=SPELLING
// RUN: not vmesh-opt %s --vmesh-specialize='entry=open shapes=5' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=OPEN
// RUN: not vmesh-opt %s --vmesh-to-spmd 2>&1 | FileCheck %s --check-prefix=SKIPPED

// SPELLING: error: a shape is written as 4x8, or as 'scalar', and not as '5y3'
// SKIPPED: error: {{.*}} unknown size

// The factory gets its size from its user.
// CHECK: func.func @main(%{{.*}}: tensor<5x3xi64>) -> tensor<5xi64>
// CHECK: vmesh.arange : tensor<5xi64>
func.func @main(%x: tensor<?x3xi64>) -> tensor<?xi64> {
  %sums = vmesh.reduce sum %x dims = [1] : (tensor<?x3xi64>) -> tensor<?xi64>
  %i = vmesh.arange : tensor<?xi64>
  %y = vmesh.add %sums, %i : tensor<?xi64>
  return %y : tensor<?xi64>
}

func.func private @open(%x: tensor<?xi64>) -> tensor<i64> {
  // OPEN: :[[#@LINE+1]]:{{.*}} has a '?' whose size does not follow from those of the arguments
  %i = vmesh.arange : tensor<?xi64>
  %sum = vmesh.reduce sum %i dims = [0] : (tensor<?xi64>) -> tensor<i64>
  return %sum : tensor<i64>
}
