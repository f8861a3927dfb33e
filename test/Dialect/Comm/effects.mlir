// RUN: vmesh-opt %s --canonicalize --cse | FileCheck %s

vmesh.mesh @mesh <dp = 2>

// Other ranks wait in a collective, so it is neither dropped nor merged when its result is unused.
// CHECK-LABEL: func.func @unused
// CHECK-COUNT-2: comm.all_reduce
func.func @unused(%x: tensor<4xf32>) attributes {vmesh.per_rank = @mesh} {
  %0 = comm.all_reduce sum %x on @mesh[dp] : tensor<4xf32>
  %1 = comm.all_reduce sum %x on @mesh[dp] : tensor<4xf32>
  return
}
