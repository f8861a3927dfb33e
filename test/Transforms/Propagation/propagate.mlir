// RUN: vmesh-opt %s --vmesh-propagate-sharding | FileCheck %s --implicit-check-not=vmesh.redistribute

!x = tensor<64x64xf32>
!rows = !vmesh.tensor<64x64xf32, @mesh, [shard(0)]>
!columns = !vmesh.tensor<64x64xf32, @mesh, [shard(1)]>
!whole = !vmesh.tensor<64x64xf32, @mesh, [replicate]>
!parts = !vmesh.tensor<64x64xf32, @mesh, [partial(sum)]>

vmesh.mesh @mesh <dp = 4>

// CHECK-LABEL: func.func @open_result_is_not_gathered
// CHECK: return {{.*}} [shard(1)]>
func.func @open_result_is_not_gathered(%x: !rows) -> !x {
  %y = vmesh.transpose %x dims = [1, 0] : (!rows) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @marked_factory_follows_its_user
// CHECK: vmesh.arange {{.*}} [shard(0)]>
func.func @marked_factory_follows_its_user(%x: !columns) -> !x {
  %i = vmesh.arange {implicit_replication} : tensor<64xf32>
  %y = vmesh.add %x, %i : (!columns, tensor<64xf32>) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @split_depth_gives_parts
// CHECK: vmesh.contract {{.*}} -> !vmesh.tensor<64x64xf32, @mesh, [partial(sum)]>
func.func @split_depth_gives_parts(%x: !columns, %w: !rows) -> !parts {
  %y = vmesh.matmul %x, %w : (!columns, !rows) -> !parts
  return %y : !parts
}

// CHECK-LABEL: func.func @parts_pass_a_linear_op
// CHECK: vmesh.mul {{.*}} -> !vmesh.tensor<64x64xf32, @mesh, [partial(sum)]>
func.func @parts_pass_a_linear_op(%x: !parts, %scale: !whole) -> !x {
  %gate = vmesh.sigmoid %scale : (!whole) -> !x
  %y = vmesh.mul %x, %gate : (!parts, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @parts_are_summed_before_a_factor_that_may_be_infinite
// CHECK: %[[SUM:.+]] = vmesh.redistribute
// CHECK: vmesh.mul %[[SUM]]
// CHECK: vmesh.contract {{.*}} %[[SUM]]
func.func @parts_are_summed_before_a_factor_that_may_be_infinite(%x: !parts, %w: !whole) -> (!x, !x) {
  %y = vmesh.mul %x, %w : (!parts, !whole) -> !x
  %z = vmesh.matmul %x, %w : (!parts, !whole) -> !x
  return %y, %z : !x, !x
}

// CHECK-LABEL: func.func @parts_are_summed_before_a_divisor_that_may_be_zero
// CHECK: %[[SUM:.+]] = vmesh.redistribute
// CHECK: vmesh.div %[[SUM]]
func.func @parts_are_summed_before_a_divisor_that_may_be_zero(%x: !parts, %scale: !whole) -> !x {
  %gate = vmesh.sigmoid %scale : (!whole) -> !x
  %y = vmesh.div %x, %gate : (!parts, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @parts_are_summed_before_a_nonlinear_op
// CHECK: %[[SUM:.+]] = vmesh.redistribute {{.*}} {reason = "{{.*}}vmesh.exp
// CHECK: vmesh.exp %[[SUM]]
func.func @parts_are_summed_before_a_nonlinear_op(%x: !parts) -> !x {
  %y = vmesh.exp %x : (!parts) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @reshape_keeps_a_major_factor_split
// CHECK: vmesh.reshape {{.*}} -> !vmesh.tensor<64x8x8xf32, @mesh, [shard(1)]>
func.func @reshape_keeps_a_major_factor_split(%x: !columns) -> tensor<64x8x8xf32> {
  %y = vmesh.reshape %x : (!columns) -> tensor<64x8x8xf32>
  return %y : tensor<64x8x8xf32>
}

func.func private @box(!x) -> !x

// CHECK-LABEL: func.func @black_box_gets_whole_tensors
// CHECK: %[[WHOLE:.+]] = vmesh.redistribute {{.*}} -> !vmesh.tensor<64x64xf32, @mesh, [replicate]>
// CHECK: vmesh.custom_call @box(%[[WHOLE]])
func.func @black_box_gets_whole_tensors(%x: !rows) -> !x {
  %y = vmesh.custom_call @box(%x) : (!rows) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @replicate_in_a_vmap_leaves_the_batch_split
// CHECK: return {{.*}} [shard(0)]>
func.func @replicate_in_a_vmap_leaves_the_batch_split(%x: !rows) -> !x {
  %y = vmesh.constrain %x to @mesh [replicate] batch_dims = 1 : (!rows) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @no_mesh_no_placements
// CHECK: vmesh.exp %{{.+}} : tensor<64x64xf32>
func.func @no_mesh_no_placements(%x: !x) -> !x {
  %y = vmesh.exp %x : !x
  return %y : !x
}
