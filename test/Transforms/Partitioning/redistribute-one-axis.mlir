// RUN: vmesh-opt %s --vmesh-partition | FileCheck %s %{no-other-comm}

vmesh.mesh @mesh <dp = 4>

// CHECK-LABEL: func.func @no_change(
// CHECK: return {{.*}} tensor<2x12xf32>
func.func @no_change(%x: !vmesh.tensor<8x12xf32, @mesh, [shard(0)]>)
    -> !vmesh.tensor<8x12xf32, @mesh, [shard(0)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<8x12xf32, @mesh, [shard(0)]>) -> !vmesh.tensor<8x12xf32, @mesh, [shard(0)]>
  return %y : !vmesh.tensor<8x12xf32, @mesh, [shard(0)]>
}

// CHECK-LABEL: func.func @shard_to_replicate(
// CHECK: comm.all_gather {{.*}} on @mesh[dp] dim = 1 : (tensor<8x3xf32>) -> tensor<8x12xf32>
func.func @shard_to_replicate(%x: !vmesh.tensor<8x12xf32, @mesh, [shard(1)]>)
    -> !vmesh.tensor<8x12xf32, @mesh, [replicate]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<8x12xf32, @mesh, [shard(1)]>) -> !vmesh.tensor<8x12xf32, @mesh, [replicate]>
  return %y : !vmesh.tensor<8x12xf32, @mesh, [replicate]>
}

// CHECK-LABEL: func.func @shard_to_shard(
// CHECK: comm.all_to_all {{.*}} split_dim = 1 concat_dim = 0 : (tensor<2x12xf32>) -> tensor<8x3xf32>
func.func @shard_to_shard(%x: !vmesh.tensor<8x12xf32, @mesh, [shard(0)]>)
    -> !vmesh.tensor<8x12xf32, @mesh, [shard(1)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<8x12xf32, @mesh, [shard(0)]>) -> !vmesh.tensor<8x12xf32, @mesh, [shard(1)]>
  return %y : !vmesh.tensor<8x12xf32, @mesh, [shard(1)]>
}

// CHECK-LABEL: func.func @shard_to_partial(
// CHECK: return {{.*}} tensor<8x12xf32>
func.func @shard_to_partial(%x: !vmesh.tensor<8x12xf32, @mesh, [shard(0)]>)
    -> !vmesh.tensor<8x12xf32, @mesh, [partial(sum)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<8x12xf32, @mesh, [shard(0)]>) -> !vmesh.tensor<8x12xf32, @mesh, [partial(sum)]>
  return %y : !vmesh.tensor<8x12xf32, @mesh, [partial(sum)]>
}

// An average has no identity to stand for the shards of the other ranks.
// CHECK-LABEL: func.func @shard_to_partial_avg(
// CHECK: comm.all_gather
func.func @shard_to_partial_avg(%x: !vmesh.tensor<8x12xf32, @mesh, [shard(0)]>)
    -> !vmesh.tensor<8x12xf32, @mesh, [partial(avg)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<8x12xf32, @mesh, [shard(0)]>) -> !vmesh.tensor<8x12xf32, @mesh, [partial(avg)]>
  return %y : !vmesh.tensor<8x12xf32, @mesh, [partial(avg)]>
}

// CHECK-LABEL: func.func @replicate_to_shard(
// CHECK: return {{.*}} tensor<2x12xf32>
func.func @replicate_to_shard(%x: !vmesh.tensor<8x12xf32, @mesh, [replicate]>)
    -> !vmesh.tensor<8x12xf32, @mesh, [shard(0)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<8x12xf32, @mesh, [replicate]>) -> !vmesh.tensor<8x12xf32, @mesh, [shard(0)]>
  return %y : !vmesh.tensor<8x12xf32, @mesh, [shard(0)]>
}

// One rank keeps the value, and the others hold zero.
// CHECK-LABEL: func.func @replicate_to_partial(
// CHECK: vmesh.select
func.func @replicate_to_partial(%x: !vmesh.tensor<8x12xf32, @mesh, [replicate]>)
    -> !vmesh.tensor<8x12xf32, @mesh, [partial(sum)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<8x12xf32, @mesh, [replicate]>) -> !vmesh.tensor<8x12xf32, @mesh, [partial(sum)]>
  return %y : !vmesh.tensor<8x12xf32, @mesh, [partial(sum)]>
}

// CHECK-LABEL: func.func @partial_to_replicate(
// CHECK: comm.all_reduce max {{.*}} on @mesh[dp] : tensor<8x12xf32>
func.func @partial_to_replicate(%x: !vmesh.tensor<8x12xf32, @mesh, [partial(max)]>)
    -> !vmesh.tensor<8x12xf32, @mesh, [replicate]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<8x12xf32, @mesh, [partial(max)]>) -> !vmesh.tensor<8x12xf32, @mesh, [replicate]>
  return %y : !vmesh.tensor<8x12xf32, @mesh, [replicate]>
}

// CHECK-LABEL: func.func @partial_to_shard(
// CHECK: comm.reduce_scatter sum {{.*}} dim = 1 : (tensor<8x12xf32>) -> tensor<8x3xf32>
func.func @partial_to_shard(%x: !vmesh.tensor<8x12xf32, @mesh, [partial(sum)]>)
    -> !vmesh.tensor<8x12xf32, @mesh, [shard(1)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<8x12xf32, @mesh, [partial(sum)]>) -> !vmesh.tensor<8x12xf32, @mesh, [shard(1)]>
  return %y : !vmesh.tensor<8x12xf32, @mesh, [shard(1)]>
}

// CHECK-LABEL: func.func @partial_to_another_partial(
// CHECK: comm.all_reduce sum
func.func @partial_to_another_partial(%x: !vmesh.tensor<8x12xf32, @mesh, [partial(sum)]>)
    -> !vmesh.tensor<8x12xf32, @mesh, [partial(max)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<8x12xf32, @mesh, [partial(sum)]>) -> !vmesh.tensor<8x12xf32, @mesh, [partial(max)]>
  return %y : !vmesh.tensor<8x12xf32, @mesh, [partial(max)]>
}

// 5 over 4 ranks is 2, 2, 1 and 0, padded to 2.
// CHECK-LABEL: func.func @uneven_shard_to_replicate(
// CHECK: comm.all_gather {{.*}} (tensor<2xf32>) -> tensor<8xf32>
// CHECK: return {{.*}} tensor<5xf32>
func.func @uneven_shard_to_replicate(%x: !vmesh.tensor<5xf32, @mesh, [shard(0)]>)
    -> !vmesh.tensor<5xf32, @mesh, [replicate]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<5xf32, @mesh, [shard(0)]>) -> !vmesh.tensor<5xf32, @mesh, [replicate]>
  return %y : !vmesh.tensor<5xf32, @mesh, [replicate]>
}

// CHECK-LABEL: func.func @uneven_shard_to_shard(
// CHECK: comm.all_to_all {{.*}} (tensor<2x8xf32>) -> tensor<8x2xf32>
// CHECK: return {{.*}} tensor<5x2xf32>
func.func @uneven_shard_to_shard(%x: !vmesh.tensor<5x7xf32, @mesh, [shard(0)]>)
    -> !vmesh.tensor<5x7xf32, @mesh, [shard(1)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<5x7xf32, @mesh, [shard(0)]>) -> !vmesh.tensor<5x7xf32, @mesh, [shard(1)]>
  return %y : !vmesh.tensor<5x7xf32, @mesh, [shard(1)]>
}

// CHECK-LABEL: func.func @uneven_partial_to_shard(
// CHECK: comm.reduce_scatter sum {{.*}} (tensor<8xf32>) -> tensor<2xf32>
func.func @uneven_partial_to_shard(%x: !vmesh.tensor<5xf32, @mesh, [partial(sum)]>)
    -> !vmesh.tensor<5xf32, @mesh, [shard(0)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<5xf32, @mesh, [partial(sum)]>) -> !vmesh.tensor<5xf32, @mesh, [shard(0)]>
  return %y : !vmesh.tensor<5xf32, @mesh, [shard(0)]>
}

// CHECK-LABEL: func.func @uneven_replicate_to_shard(
// CHECK: return {{.*}} tensor<2xf32>
func.func @uneven_replicate_to_shard(%x: !vmesh.tensor<5xf32, @mesh, [replicate]>)
    -> !vmesh.tensor<5xf32, @mesh, [shard(0)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<5xf32, @mesh, [replicate]>) -> !vmesh.tensor<5xf32, @mesh, [shard(0)]>
  return %y : !vmesh.tensor<5xf32, @mesh, [shard(0)]>
}
