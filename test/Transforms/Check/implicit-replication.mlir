// RUN: vmesh-opt %s --vmesh-check --verify-diagnostics
// RUN: vmesh-opt %s --vmesh-check=implicit-replication
// RUN: vmesh-opt %s --implicit-replication --vmesh-eliminate-vmap
// RUN: vmesh-opt %s --vmesh-to-spmd=implicit-replication

!x = !vmesh.tensor<4xf32, @mesh, [shard(0)]>
vmesh.mesh @mesh <dp = 2>

func.func @factory(%x: !x) {
  // expected-note @below {{it comes from this 'vmesh.arange'; give it a sharded result type, mark it {implicit_replication}, or pass --implicit-replication}}
  %i = vmesh.arange : tensor<4xf32>
  // expected-error @below {{mixes a sharded value with operand #1, which has no placement}}
  %y = vmesh.add %x, %i : (!x, tensor<4xf32>) -> !x
  return
}

// expected-note @below {{it comes from argument #1; give it a !vmesh.tensor type, mark it {vmesh.implicit_replication}, or pass --implicit-replication}}
func.func @argument(%x: !x, %w: tensor<4xf32>) {
  // expected-error @below {{mixes a sharded value with operand #0}}
  %y = vmesh.add %w, %x : (tensor<4xf32>, !x) -> !x
  return
}

func.func @both_sides_are_computed(%x: !x) {
  // expected-note @below {{it comes from this 'vmesh.full'}}
  %zero = vmesh.full 0 : tensor<4xf32>
  %one = vmesh.exp %zero : tensor<4xf32>
  %minus = vmesh.neg %x : (!x) -> tensor<4xf32>
  // expected-error @below {{mixes a sharded value with operand #1}}
  %y = vmesh.mul %minus, %one : tensor<4xf32>
  return
}

func.func @replicated_is_sharded_too(%x: !vmesh.tensor<4xf32, @mesh, [replicate]>) {
  // expected-note @below {{it comes from this 'vmesh.arange'}}
  %i = vmesh.arange : tensor<4xf32>
  // expected-error @below {{mixes a sharded value}}
  %y = vmesh.add %x, %i : (!vmesh.tensor<4xf32, @mesh, [replicate]>, tensor<4xf32>) -> tensor<4xf32>
  return
}

func.func private @sum(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  // expected-error @below {{mixes a sharded value with operand #1}}
  %sum = vmesh.add %a, %b : tensor<f32>
  return %sum : tensor<f32>
}

func.func @through_a_vmap_and_a_call(%x: !x) {
  // expected-note @below {{it comes from this 'vmesh.arange'}}
  %i = vmesh.arange : tensor<4xf32>
  %y = vmesh.vmap (%x, %i) in_dims = [0, 0] out_dims = [0] {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = func.call @sum(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    vmesh.yield %sum : tensor<f32>
  } : (!x, tensor<4xf32>) -> !x
  return
}
