// RUN: vmesh-opt %s --vmesh-eliminate-vmap | FileCheck %s \
// RUN:   --implicit-check-not='vmesh.{{vmap|batch_loop|broadcast|reshape}}'

!x = tensor<6x4xf32>
!row = tensor<4xf32>
!split = !vmesh.tensor<6x4xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <dp = 2>

// CHECK-LABEL: func.func @reduced_dims_shift
// CHECK: vmesh.reduce max %{{.+}} dims = [1] : (tensor<6x4xf32>) -> tensor<6xf32>
func.func @reduced_dims_shift(%x: !x) -> tensor<6xf32> {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%row: !row):
    %max = vmesh.reduce max %row dims = [0] : (!row) -> tensor<f32>
    vmesh.yield %max : tensor<f32>
  } : (!x) -> tensor<6xf32>
  return %y : tensor<6xf32>
}

// CHECK-LABEL: func.func @batch_moves_to_the_front_and_back
// CHECK: %[[FRONT:.+]] = vmesh.broadcast %{{.+}} dims = [1, 2, 0]
// CHECK: %[[Y:.+]] = vmesh.neg %[[FRONT]] : tensor<6x2x3xf32>
// CHECK: vmesh.broadcast %[[Y]] dims = [1, 0, 2]
func.func @batch_moves_to_the_front_and_back(%x: tensor<2x3x6xf32>) -> tensor<2x6x3xf32> {
  %y = vmesh.vmap (%x) in_dims = [2] out_dims = [1] {
  ^bb0(%a: tensor<2x3xf32>):
    %b = vmesh.neg %a : tensor<2x3xf32>
    vmesh.yield %b : tensor<2x3xf32>
  } : (tensor<2x3x6xf32>) -> tensor<2x6x3xf32>
  return %y : tensor<2x6x3xf32>
}

// CHECK-LABEL: func.func @shared_operand_of_a_contraction_is_not_copied
// CHECK: vmesh.contract {{.*}} : (tensor<6x4xf32>, tensor<4x3xf32>) -> tensor<6x3xf32>
func.func @shared_operand_of_a_contraction_is_not_copied(%x: !x, %w: tensor<4x3xf32>) -> tensor<6x3xf32> {
  %y = vmesh.vmap (%x, %w) in_dims = [0, none] out_dims = [0] {
  ^bb0(%row: !row, %shared: tensor<4x3xf32>):
    %h = vmesh.matmul %row, %shared : (!row, tensor<4x3xf32>) -> tensor<3xf32>
    vmesh.yield %h : tensor<3xf32>
  } : (!x, tensor<4x3xf32>) -> tensor<6x3xf32>
  return %y : tensor<6x3xf32>
}

// CHECK-LABEL: func.func @work_on_a_capture_is_done_once
// CHECK: %[[ONCE:.+]] = vmesh.exp %{{.+}} : tensor<4xf32>
// CHECK: %[[WIDE:.+]] = vmesh.broadcast %[[ONCE]] dims = [1]
// CHECK: vmesh.mul %{{.+}}, %[[WIDE]] : tensor<6x4xf32>
func.func @work_on_a_capture_is_done_once(%x: !x, %w: !row) -> !x {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%row: !row):
    %scale = vmesh.exp %w : !row
    %scaled = vmesh.mul %row, %scale : !row
    vmesh.yield %scaled : !row
  } : (!x) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @shared_result_is_stacked
// CHECK: vmesh.broadcast %{{.+}} dims = [1] : (tensor<4xf32>) -> tensor<6x4xf32>
func.func @shared_result_is_stacked(%x: !x, %w: !row) -> !x {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%row: !row):
    vmesh.yield %w : !row
  } : (!x) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @nested_vmaps_give_all_pairs
// CHECK: vmesh.contract {{.*}} : (tensor<6x4xf32>, tensor<5x4xf32>) -> tensor<6x5xf32>
func.func @nested_vmaps_give_all_pairs(%x: !x, %w: tensor<5x4xf32>) -> tensor<6x5xf32> {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%a: !row):
    %dots = vmesh.vmap (%w) in_dims = [0] out_dims = [0] {
    ^bb0(%b: !row):
      %dot = vmesh.matmul %a, %b : (!row, !row) -> tensor<f32>
      vmesh.yield %dot : tensor<f32>
    } : (tensor<5x4xf32>) -> tensor<5xf32>
    vmesh.yield %dots : tensor<5xf32>
  } : (!x) -> tensor<6x5xf32>
  return %y : tensor<6x5xf32>
}

// CHECK-LABEL: func.func @slice_with_a_start_for_each_example
// CHECK-COUNT-2: vmesh.broadcast
// CHECK: vmesh.gather {{.*}} table_dims = [0, none] index_dims = [0, 1]
func.func @slice_with_a_start_for_each_example(%x: !x, %starts: tensor<6xi64>) -> tensor<6x2xf32> {
  %y = vmesh.vmap (%x, %starts) in_dims = [0, 0] out_dims = [0] {
  ^bb0(%row: !row, %start: tensor<i64>):
    %run = vmesh.dynamic_slice %row, %start dim = 0 : (!row, tensor<i64>) -> tensor<2xf32>
    vmesh.yield %run : tensor<2xf32>
  } : (!x, tensor<6xi64>) -> tensor<6x2xf32>
  return %y : tensor<6x2xf32>
}

// CHECK-LABEL: func.func @empty_batch_runs_nothing
// CHECK-NOT: vmesh.check
// CHECK: return
func.func @empty_batch_runs_nothing(%x: tensor<0xf32>, %ok: tensor<i1>, %i: tensor<i64>) {
  vmesh.vmap (%x) in_dims = [0] out_dims = [] {
  ^bb0(%a: tensor<f32>):
    vmesh.check %ok, %i "wrong" : tensor<i1>, tensor<i64>
    vmesh.yield
  } : (tensor<0xf32>) -> ()
  return
}

// CHECK-LABEL: func.func @placement_names_the_dims_of_the_example
// CHECK: vmesh.constrain %{{.+}} to @mesh [shard(1)] batch_dims = 1
func.func @placement_names_the_dims_of_the_example(%x: !x) -> !split {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%row: !row):
    %placed = vmesh.redistribute %row : (!row) -> !vmesh.tensor<4xf32, @mesh, [shard(0)]>
    vmesh.yield %placed : !vmesh.tensor<4xf32, @mesh, [shard(0)]>
  } : (!x) -> !split
  return %y : !split
}

// CHECK-LABEL: func.func @open_result_keeps_the_batch
// CHECK-SAME: (%[[X:[^:]+]]:
// CHECK: vmesh.keep_batch %{{.+}} dims = [0] like(%[[X]]) like_dims = [0]
func.func @open_result_keeps_the_batch(%x: !split) -> !x {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%row: !row):
    %minus = vmesh.neg %row : !row
    vmesh.yield %minus : !row
  } : (!split) -> !x
  return %y : !x
}
