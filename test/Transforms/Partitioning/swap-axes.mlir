// RUN: vmesh-opt %s --vmesh-partition | FileCheck %s %{no-other-comm}

// Axes of one size that trade placements only trade shards. Nothing is gathered.
!rows_on_dp = !vmesh.tensor<7x6xf32, @mesh, [shard(0), replicate]>
!rows_on_tp = !vmesh.tensor<7x6xf32, @mesh, [replicate, shard(0)]>
!rows_on_both = !vmesh.tensor<7x6xf32, @mesh, [shard(0), shard(0)]>
!blocks = !vmesh.tensor<7x6xf32, @mesh, [shard(0), shard(1)]>
!mirrored = !vmesh.tensor<7x6xf32, @mesh, [shard(1), shard(0)]>

vmesh.mesh @mesh <dp = 2, tp = 2>

// CHECK-LABEL: func.func @dim_moves_to_another_axis(
// CHECK: comm.send {{.*}} on @mesh[dp, tp] {{.*}} : tensor<4x6xf32>
// CHECK: comm.recv {{.*}} on @mesh[dp, tp] {{.*}} : tensor<4x6xf32>
func.func @dim_moves_to_another_axis(%x: !rows_on_dp) -> !rows_on_tp {
  %y = vmesh.redistribute %x : (!rows_on_dp) -> !rows_on_tp
  return %y : !rows_on_tp
}

// CHECK-LABEL: func.func @dims_trade_axes(
// CHECK: comm.send {{.*}} : tensor<4x3xf32>
// CHECK: comm.recv {{.*}} : tensor<4x3xf32>
func.func @dims_trade_axes(%x: !blocks) -> !mirrored {
  %y = vmesh.redistribute %x : (!blocks) -> !mirrored
  return %y : !mirrored
}

// CHECK-LABEL: func.func @outer_axis_joins_a_split(
// CHECK: comm.send {{.*}} : tensor<4x6xf32>
// CHECK: comm.recv {{.*}} : tensor<4x6xf32>
func.func @outer_axis_joins_a_split(%x: !rows_on_tp) -> !rows_on_both {
  %y = vmesh.redistribute %x : (!rows_on_tp) -> !rows_on_both
  return %y : !rows_on_both
}
