// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s --implicit-check-not=comm.all_

vmesh.mesh @mesh <a = 2, b = 4>
!inner = !vmesh.tensor<64x64xf32, @mesh, [replicate, shard(0)]>
!both = !vmesh.tensor<64x64xf32, @mesh, [shard(0), shard(0)]>
!blocks = !vmesh.tensor<64x64xf32, @mesh, [shard(0), shard(1)]>
!traded = !vmesh.tensor<64x64xf32, @mesh, [shard(1), shard(0)]>

// CHECK-LABEL: func.func @an_outer_axis_joins_a_split
// CHECK: comm.send {{.*}} : tensor<8x64xf32>
// CHECK-NOT: comm.send
func.func @an_outer_axis_joins_a_split(%x: !inner) -> !both {
  %y = vmesh.redistribute %x : (!inner) -> !both
  return %y : !both
}

// CHECK-LABEL: func.func @unequal_axes_trade
// CHECK-COUNT-2: comm.send {{.*}} : tensor<16x16xf32>
// CHECK-NOT: comm.send
func.func @unequal_axes_trade(%x: !blocks) -> !traded {
  %y = vmesh.redistribute %x : (!blocks) -> !traded
  return %y : !traded
}

// CHECK-LABEL: func.func @a_split_dim_is_reversed
// CHECK: comm.send {{.*}} : tensor<8x64xf32>
// CHECK-NOT: comm.send
func.func @a_split_dim_is_reversed(%x: !both) -> !both {
  %y = vmesh.reverse %x dim = 0 : (!both) -> !both
  return %y : !both
}
