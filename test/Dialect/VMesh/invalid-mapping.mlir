// RUN: vmesh-opt %s --split-input-file --verify-diagnostics

func.func @extra_in_dim(%x: tensor<6xf32>) {
  // expected-error @below {{needs an entry in 'in_dims' for each of its 1 operand(s)}}
  %y = vmesh.vmap (%x) in_dims = [0, 0] out_dims = [0] {
  ^bb0(%a: tensor<f32>):
    vmesh.yield %a : tensor<f32>
  } : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @in_dim_out_of_range(%x: tensor<6xf32>) {
  // expected-error @below {{has 1 in 'in_dims', which is not a dim of a tensor of rank 1}}
  %y = vmesh.vmap (%x) in_dims = [1] out_dims = [0] {
  ^bb0(%a: tensor<f32>):
    vmesh.yield %a : tensor<f32>
  } : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @no_out_dim(%x: tensor<6xf32>) {
  // expected-error @below {{has none in 'out_dims'}}
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [none] {
  ^bb0(%a: tensor<f32>):
    vmesh.yield %a : tensor<f32>
  } : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @no_batch(%x: tensor<6xf32>) {
  // expected-error @below {{has no batch: give at least one operand a dim in 'in_dims'}}
  %y = vmesh.vmap (%x) in_dims = [none] out_dims = [0] {
  ^bb0(%a: tensor<f32>):
    vmesh.yield %a : tensor<f32>
  } : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @mismatched_batches(%x: tensor<6xf32>, %w: tensor<5xf32>) {
  // expected-error @below {{has mismatched batch sizes: dim 0 of operand #0 is 6, but dim 0 of operand #1 is 5}}
  %y = vmesh.vmap (%x, %w) in_dims = [0, 0] out_dims = [0] {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    vmesh.yield %a : tensor<f32>
  } : (tensor<6xf32>, tensor<5xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @extra_argument(%x: tensor<6xf32>) {
  // expected-error @below {{has 1 operand(s), but its region takes 2}}
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    vmesh.yield %a : tensor<f32>
  } : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @nothing_yielded(%x: tensor<6xf32>) {
  // expected-error @below {{has 1 result(s), but its region yields 0}}
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%a: tensor<f32>):
    vmesh.yield
  } : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @other_terminator(%x: tensor<6xf32>) {
  // expected-error @below {{needs a region that ends with 'vmesh.yield'}}
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%a: tensor<f32>):
    llvm.unreachable
  } : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @scalar_argument(%x: tensor<6xf32>) {
  // expected-error @below {{uses 'f32', which is not a ranked tensor}}
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%a: f32):
    vmesh.yield %x : tensor<6xf32>
  } : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @argument_keeps_the_batch(%x: tensor<6xf32>) {
  // expected-error @below {{needs region argument #0 to be 'tensor<f32>', but it is 'tensor<6xf32>'}}
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%a: tensor<6xf32>):
    vmesh.yield %a : tensor<6xf32>
  } : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @result_has_another_batch(%x: tensor<6xf32>) {
  // expected-error @below {{needs result #0 to be 'tensor<6xf32>', but it is 'tensor<5xf32>'}}
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%a: tensor<f32>):
    vmesh.yield %a : tensor<f32>
  } : (tensor<6xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @no_loops(%x: tensor<6xf32>) {
  // expected-error @below {{needs a list of loops for each operand}}
  %y = vmesh.batch_loop (%x) sizes = [6] loops = [] {
  ^bb0(%a: tensor<f32>):
    vmesh.yield %a : tensor<f32>
  } : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @loop_too_short(%x: tensor<6xf32>) {
  // expected-error @below {{needs operand #0 to be 'tensor<5xf32>'}}
  %y = vmesh.batch_loop (%x) sizes = [5] loops = [[0]] {
  ^bb0(%a: tensor<f32>):
    vmesh.yield %a : tensor<f32>
  } : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @no_callee() {
  // expected-error @below {{calls @box, which is not a function of the module}}
  // expected-note @below {{for a C symbol, declare it: 'func.func private @box(...) -> (...)'}}
  vmesh.custom_call @box() : () -> ()
  return
}

// -----

// expected-note @below {{the callee has the type '(tensor<f32>) -> ()'}}
func.func private @box(tensor<f32>)

func.func @callee_of_another_type() {
  // expected-error @below {{needs a callee of type '() -> ()'}}
  vmesh.custom_call @box() : () -> ()
  return
}
