// RUN: vmesh-opt %s --split-input-file --verify-diagnostics

func.func @slice_past_the_end(%x: tensor<9xf32>) {
  // expected-error @below {{takes 5 elements from 1 in steps of 2, but the dim has size 9}}
  %y = vmesh.slice %x dim = 0 start = 1 step = 2 : (tensor<9xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @step_of_zero(%x: tensor<9xf32>) {
  // expected-error @below {{needs steps and sizes from 1, and offsets from 0}}
  %y = vmesh.slice %x dim = 0 step = 0 : (tensor<9xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @pad_size(%x: tensor<9xf32>) {
  // expected-error @below {{gives 12 elements along dim 0, not 11}}
  %y = vmesh.pad %x dim = 0 low = 1 high = 2 : (tensor<9xf32>) -> tensor<11xf32>
  return
}

// -----

func.func @concat_other_dims(%x: tensor<2x4xf32>, %y: tensor<3x5xf32>) {
  // expected-error @below {{dim 1 of operand #0 is 4 and dim 1 of operand #1 is 5}}
  %z = vmesh.concat %x, %y dim = 0 : (tensor<2x4xf32>, tensor<3x5xf32>) -> tensor<5x4xf32>
  return
}

// -----

func.func @window_too_long(%x: tensor<4xf32>) {
  // expected-error @below {{a window that fits in 4 elements}}
  %y = vmesh.unfold %x dim = 0 size = 3 dilation = 2 : (tensor<4xf32>) -> tensor<1x3xf32>
  return
}

// -----

func.func @scan_by_avg(%x: tensor<4xf32>) {
  // expected-error @below {{cannot combine by 'avg'}}
  %y = vmesh.scan avg %x dim = 0 : tensor<4xf32>
  return
}

// -----

func.func @k_too_large(%x: tensor<4xf32>) {
  // expected-error @below {{keeps 5 elements of a dim of size 4}}
  %y:2 = vmesh.top_k %x dim = 0 k = 5 : (tensor<4xf32>) -> (tensor<5xf32>, tensor<5xi64>)
  return
}

// -----

func.func @argmax_of_nothing(%x: tensor<0xf32>) {
  // expected-error @below {{needs at least one element along dim 0}}
  %y = vmesh.argmax %x dim = 0 : (tensor<0xf32>) -> tensor<i64>
  return
}

// -----

func.func @conv_result(%x: tensor<3x8xf32>, %w: tensor<5x3x3xf32>) {
  // expected-error @below {{gives 4 elements along dim 1, not 3}}
  %y = vmesh.conv %x, %w strides = [2] padding = [1] : (tensor<3x8xf32>, tensor<5x3x3xf32>) -> tensor<5x3xf32>
  return
}

// -----

func.func @pool_strides(%x: tensor<3x8xf32>) {
  // expected-error @below {{needs a stride, a padding and a dilation for each of the 1 dims}}
  %y = vmesh.pool max %x window = [2] strides = [2, 2] : (tensor<3x8xf32>) -> tensor<3x4xf32>
  return
}

// -----

func.func @while_changes_a_shape(%go: tensor<i1>, %x: tensor<4xf32>, %y: tensor<5xf32>) {
  // expected-error @below {{needs every value #1 to be 'tensor<4xf32>', but it is 'tensor<5xf32>'}}
  %r:2 = vmesh.while (%go, %x) {
  ^bb0(%again: tensor<i1>, %value: tensor<4xf32>):
    vmesh.yield %again, %y : tensor<i1>, tensor<5xf32>
  } : (tensor<i1>, tensor<4xf32>) -> (tensor<i1>, tensor<4xf32>)
  return
}
