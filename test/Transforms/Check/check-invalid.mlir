// RUN: vmesh-opt %s --vmesh-check --split-input-file --verify-diagnostics

func.func @foreign_op() {
  // expected-error @below {{has no signature, so vmesh cannot batch or shard it}}
  %buffer = memref.alloc() : memref<4xf32>
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @global_collective(%x: tensor<4xf32>) {
  // expected-error @below {{belongs in one rank's program, or in a vmesh.local_map on ["dp"]}}
  %y = comm.all_reduce sum %x on @mesh[dp] : tensor<4xf32>
  return
}

// -----

func.func @recursion() {
  // expected-error @below {{calls @recursion recursively, which vmesh cannot compile}}
  call @recursion() : () -> ()
  return
}

// -----

func.func private @external()

func.func @no_body() {
  // expected-error @below {{calls @external, which has no body; call a C symbol with vmesh.custom_call}}
  call @external() : () -> ()
  return
}

// -----

// expected-error @below {{has several blocks, and vmesh compiles only one}}
func.func @blocks() {
  cf.br ^next
^next:
  return
}

// -----

func.func private @blocks() {
  cf.br ^next
^next:
  return
}

func.func @callee_with_blocks() {
  // expected-error @below {{calls @blocks, which has several blocks}}
  call @blocks() : () -> ()
  return
}

// -----

vmesh.mesh @a <dp = 2>
vmesh.mesh @b <dp = 2>

func.func @two_meshes(%x: !vmesh.tensor<4xf32, @a, [shard(0)]>) {
  // expected-error @below {{uses @b in a function that also uses @a; a function runs on one mesh}}
  %y = vmesh.full 0 : !vmesh.tensor<4xf32, @b, [shard(0)]>
  return
}

// -----

vmesh.mesh @mesh <dp = 2>

func.func private @box() {
  %y = vmesh.full 0 : !vmesh.tensor<4xf32, @mesh, [shard(0)]>
  return
}

func.func @black_box_on_a_mesh() {
  // expected-error @below {{runs @box on one rank, but it uses @mesh; use func.call}}
  vmesh.custom_call @box() : () -> ()
  return
}

// -----

func.func private @box(tensor<f32>)

func.func @nothing_to_stack(%x: tensor<6xf32>) {
  vmesh.vmap (%x) in_dims = [0] out_dims = [] {
  ^bb0(%a: tensor<f32>):
    // expected-error @below {{has no results, so a vmap has nothing to stack}}
    vmesh.custom_call @box(%a) : (tensor<f32>) -> ()
    vmesh.yield
  } : (tensor<6xf32>) -> ()
  return
}

// -----

func.func @outer_vmap_refuses_randomness(%x: tensor<6xf32>, %key: tensor<ui64>) {
  // expected-note @below {{write 'randomness = different' here}}
  vmesh.vmap (%x) in_dims = [0] out_dims = [] {
  ^bb0(%a: tensor<f32>):
    vmesh.vmap (%x) in_dims = [0] out_dims = [] randomness = same {
    ^bb0(%b: tensor<f32>):
      // expected-error @below {{is random, inside a vmap with 'randomness = error'}}
      %y = vmesh.dropout %key, %b : tensor<f32>
      vmesh.yield
    } : (tensor<6xf32>) -> ()
    vmesh.yield
  } : (tensor<6xf32>) -> ()
  return
}

// -----

func.func private @box(%key: tensor<ui64>) -> tensor<f32> {
  // expected-error @below {{cannot differ by example, since it is inside a black box}}
  %y = vmesh.normal %key : tensor<f32>
  return %y : tensor<f32>
}

func.func @random_black_box(%x: tensor<6xf32>, %key: tensor<ui64>) {
  vmesh.vmap (%x) in_dims = [0] out_dims = [] randomness = different {
  ^bb0(%a: tensor<f32>):
    // expected-note @below {{use func.call here}}
    %y = vmesh.custom_call @box(%key) : (tensor<ui64>) -> tensor<f32>
    vmesh.yield
  } : (tensor<6xf32>) -> ()
  return
}
