// RUN: vmesh-opt %s --vmesh-check | FileCheck %s --implicit-check-not=@double

!x = !vmesh.tensor<4xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <dp = 2>

func.func private @double(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = vmesh.add %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func.func @calls_are_inlined
// CHECK: %[[ONCE:.+]] = vmesh.add
// CHECK: vmesh.add %[[ONCE]], %[[ONCE]]
func.func @calls_are_inlined(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = call @double(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %z = call @double(%y) : (tensor<4xf32>) -> tensor<4xf32>
  return %z : tensor<4xf32>
}

// A factory that never meets a sharded value is marked, in case a rewrite makes them meet.
// CHECK-LABEL: func.func @factories_are_marked
// CHECK: vmesh.arange {implicit_replication}
func.func @factories_are_marked(%x: !x) -> (!x, tensor<4xf32>) {
  %i = vmesh.arange : tensor<4xf32>
  return %x, %i : !x, tensor<4xf32>
}

// CHECK-LABEL: func.func @each_fix_is_accepted
func.func @each_fix_is_accepted(%x: !x, %argument: tensor<4xf32> {vmesh.implicit_replication}) {
  %marked = vmesh.arange {implicit_replication} : tensor<4xf32>
  %placed = vmesh.arange : !x
  %0 = vmesh.add %x, %marked : (!x, tensor<4xf32>) -> !x
  %1 = vmesh.add %x, %argument : (!x, tensor<4xf32>) -> !x
  %2 = vmesh.add %x, %placed : !x
  return
}

// CHECK-LABEL: func.func @scalars_and_keys_need_no_mark
func.func @scalars_and_keys_need_no_mark(%x: !x, %scale: tensor<f32>) {
  %key = vmesh.key stream = 0
  %0 = vmesh.mul %x, %scale : (!x, tensor<f32>) -> !x
  %1 = vmesh.dropout %key, %x : !x
  return
}
