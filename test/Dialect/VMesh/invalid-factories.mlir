// RUN: vmesh-opt %s --split-input-file --verify-diagnostics

func.func @huge_integer() {
  // expected-error @below {{the integer does not fit in 64 bits}}
  %x = vmesh.full 18446744073709551616 : tensor<ui64>
  return
}

// -----

func.func @overflow() {
  // expected-error @below {{which 'i8' cannot hold}}
  %x = vmesh.full 128 : tensor<i8>
  return
}

// -----

func.func @fraction() {
  // expected-error @below {{which 'i64' cannot hold}}
  %x = vmesh.arange step = 0.5 : tensor<4xi64>
  return
}

// -----

func.func @arange_of_a_matrix() {
  // expected-error @below {{needs a result of tensor rank 1, but got 'tensor<2x2xi64>'}}
  %x = vmesh.arange : tensor<2x2xi64>
  return
}

// -----

func.func @eye_of_a_vector() {
  // expected-error @below {{needs a result of tensor rank 2}}
  %x = vmesh.eye : tensor<2xf32>
  return
}

// -----

func.func @constant_of_another_shape() {
  // expected-error @below {{needs a dense<...> value of type 'tensor<3xi32>'}}
  %x = vmesh.constant dense<[1, 2]> : tensor<2xi32> -> tensor<3xi32>
  return
}

// -----

func.func @several_keys() {
  // expected-error @below {{needs a result of tensor rank 0}}
  %key = vmesh.key stream = 0 : tensor<2xui64>
  return
}

// -----

func.func @uniform_bounds(%key: tensor<ui64>) {
  // expected-error @below {{needs finite bounds, with low <= high}}
  %x = vmesh.uniform %key low = 2.0 high = 1.0 : tensor<4xf32>
  return
}

// -----

func.func @normal_std(%key: tensor<ui64>) {
  // expected-error @below {{needs std >= 0}}
  %x = vmesh.normal %key std = -1.0 : tensor<4xf32>
  return
}

// -----

func.func @trunc_normal_bounds(%key: tensor<ui64>) {
  // expected-error @below {{needs std > 0 and low < high}}
  %x = vmesh.trunc_normal %key low = 1.0 high = 1.0 : tensor<4xf32>
  return
}

// -----

func.func @no_fan(%key: tensor<ui64>) {
  // expected-error @below {{needs a result with at least two dims}}
  %x = vmesh.kaiming_uniform %key : tensor<4xf32>
  return
}

// -----

func.func @negative_gain(%key: tensor<ui64>) {
  // expected-error @below {{a finite gain >= 0}}
  %x = vmesh.xavier_normal %key gain = -1.0 : tensor<4x4xf32>
  return
}

// -----

func.func @dropout_probability(%key: tensor<ui64>, %x: tensor<4xf32>) {
  // expected-error @below {{needs p from 0 to 1}}
  %y = vmesh.dropout %key, %x p = 1.5 : tensor<4xf32>
  return
}
