// RUN: vmesh-opt %s --vmesh-to-kernels | FileCheck %s \
// RUN:   --implicit-check-not='{{kernel.loops|kernel.matmul|memref.alloc}}'

!x = tensor<64x32xf32>
!row = tensor<32xf32>

// CHECK-LABEL: func.func @elementwise_chain
// CHECK: kernel.loops [64, 32] parallel = 2
// CHECK:   %[[SUM:.+]] = arith.addf
// CHECK:   %[[TANH:.+]] = math.tanh %[[SUM]]
// CHECK:   kernel.store %[[TANH]]
func.func @elementwise_chain(%x: !x, %bias: !row) -> !x {
  %sum = vmesh.add %x, %bias : (!x, !row) -> !x
  %y = vmesh.tanh %sum : !x
  return %y : !x
}

// CHECK-LABEL: func.func @into_and_out_of_a_reduction
// CHECK: kernel.loops [64] parallel = 1
// CHECK:   %[[SUM:.+]] = kernel.reduce sum [32]
// CHECK:     math.exp
// CHECK:   math.log %[[SUM]]
func.func @into_and_out_of_a_reduction(%x: !x) -> tensor<64xf32> {
  %exp = vmesh.exp %x : !x
  %sum = vmesh.reduce sum %exp dims = [1] : (!x) -> tensor<64xf32>
  %y = vmesh.log %sum : tensor<64xf32>
  return %y : tensor<64xf32>
}

// Fusing the exp would compute it again for every row.
// CHECK-LABEL: func.func @costly_value_is_stored_before_a_broadcast
// CHECK: memref.alloc() : memref<32xf32>
// CHECK: kernel.loops [32]
// CHECK:   math.exp
// CHECK: kernel.loops [64, 32]
func.func @costly_value_is_stored_before_a_broadcast(%x: !x, %w: !row) -> !x {
  %scale = vmesh.exp %w : !row
  %y = vmesh.mul %x, %scale : (!x, !row) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @factories_need_no_buffer
// CHECK: kernel.loops [64, 32]
func.func @factories_need_no_buffer(%x: !x) -> !x {
  %eye = vmesh.eye : !x
  %y = vmesh.add %x, %eye : !x
  return %y : !x
}

// CHECK-LABEL: func.func @matmul_reads_a_transpose_by_its_strides
// CHECK-SAME: (%[[X:[^:]+]]: memref<2048xf32>, %[[OUT:[^:]+]]: memref<4096xf32>)
// CHECK-NEXT: kernel.contract lhs(%[[X]] :
// CHECK: rhs(%[[X]] :
// CHECK: into(%[[OUT]] :
// CHECK: layouts = [array<i64: 0, 32, 0, 1>, array<i64: 0, 0, 32, 1>,
func.func @matmul_reads_a_transpose_by_its_strides(%x: !x) -> tensor<64x64xf32> {
  %y = vmesh.contract "ik,jk->ij" %x, %x : (!x, !x) -> tensor<64x64xf32>
  return %y : tensor<64x64xf32>
}
