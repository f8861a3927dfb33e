// RUN: vmesh-opt %s --vmesh-decompose-splits | FileCheck %s

vmesh.mesh @mesh <a = 4>
!rows = !vmesh.tensor<8x8xf32, @mesh, [shard(0)]>

// CHECK-LABEL: func.func @a_split_batch_leaves_it_whole
// CHECK: vmesh.softmax
func.func @a_split_batch_leaves_it_whole(%x: !rows) -> tensor<8x8xf32> {
  %y = vmesh.softmax %x dim = 1 : (!rows) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: func.func @variance_subtracts_the_mean_first
// CHECK-NOT: vmesh.var_mean
// CHECK: %[[DISTANCE:.+]] = vmesh.sub
// CHECK: %[[SQUARE:.+]] = vmesh.mul %[[DISTANCE]], %[[DISTANCE]]
// CHECK: vmesh.reduce sum %[[SQUARE]]
func.func @variance_subtracts_the_mean_first(%x: !rows) -> tensor<8xf32> {
  %var, %mean = vmesh.var_mean %x dims = [0] : (!rows) -> (tensor<8xf32>, tensor<8xf32>)
  return %var : tensor<8xf32>
}
