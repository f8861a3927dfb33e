// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s --implicit-check-not=comm.all_

vmesh.mesh @mesh <a = 4>
!tokens = !vmesh.tensor<3x7x8xf32, @mesh, [shard(1)]>
!rows = tensor<21x8xf32>

// The minor factor of the merged dim is split, and unevenly. No rank needs another's.
// CHECK-LABEL: func.func @a_product_on_merged_rows
// CHECK-NOT: comm.permute
// CHECK: vmesh.contract {{.*}} (tensor<3x2x8xf32>, tensor<8x8xf32>) -> tensor<3x2x8xf32>
// CHECK-NOT: comm.permute
func.func @a_product_on_merged_rows(%x: !tokens, %w: tensor<8x8xf32> {vmesh.implicit_replication})
    -> tensor<3x7x8xf32> {
  %rows = vmesh.reshape %x : (!tokens) -> !rows
  %y = vmesh.matmul %rows, %w : (!rows, tensor<8x8xf32>) -> !rows
  %z = vmesh.softmax %y dim = 1 : !rows
  %back = vmesh.reshape %z : (!rows) -> tensor<3x7x8xf32>
  return %back : tensor<3x7x8xf32>
}

// CHECK-LABEL: func.func @flattening_an_uneven_shard
// CHECK: comm.permute
// CHECK: return {{.*}} : tensor<1750xf32>
func.func @flattening_an_uneven_shard(%x: !vmesh.tensor<7x1000xf32, @mesh, [shard(0)]>)
    -> !vmesh.tensor<7000xf32, @mesh, [shard(0)]> {
  %flat = vmesh.reshape %x
      : (!vmesh.tensor<7x1000xf32, @mesh, [shard(0)]>) -> !vmesh.tensor<7000xf32, @mesh, [shard(0)]>
  return %flat : !vmesh.tensor<7000xf32, @mesh, [shard(0)]>
}
