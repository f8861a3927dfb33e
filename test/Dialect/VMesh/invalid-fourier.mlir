// RUN: vmesh-opt %s --split-input-file --verify-diagnostics

func.func @fft_c1(%a: tensor<2x8xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r = vmesh.fft %a dim = 1 length = 8
      : (tensor<2x8xf32>) -> (tensor<3x8xcomplex<f32>>)
  return
}

// -----

func.func @fft_c2(%a: tensor<2x8xf32>) {
  // expected-error@+1 {{no tensor longer along the dim}}
  %r = vmesh.fft %a dim = 1 length = 4
      : (tensor<2x8xf32>) -> (tensor<2x4xcomplex<f32>>)
  return
}

// -----

func.func @fft_c3(%a: tensor<2x8xf64>) {
  // expected-error@+1 {{needs an input of the result's element type}}
  %r = vmesh.fft %a dim = 1 length = 8
      : (tensor<2x8xf64>) -> (tensor<2x8xcomplex<f32>>)
  return
}
