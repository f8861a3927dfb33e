// RUN: vmesh-opt %s --split-input-file --verify-diagnostics

// A function is named for the constraint that it breaks, which the op's description numbers.

func.func @contract_c1(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) {
  // expected-error@+1 {{needs an equation such as}}
  %r = vmesh.contract "ik,kj" %a, %b
      : (tensor<2x3xf32>, tensor<3x4xf32>) -> (tensor<2x4xf32>)
  return
}

// -----

func.func @contract_c2(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) {
  // expected-error@+1 {{needs 'j' in at least two tensors}}
  %r = vmesh.contract "ik,kj->i" %a, %b
      : (tensor<2x3xf32>, tensor<3x4xf32>) -> (tensor<2xf32>)
  return
}

// -----

func.func @contract_c3(%a: tensor<2x3xf32>, %b: tensor<5x4xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r = vmesh.contract "ik,kj->ij" %a, %b
      : (tensor<2x3xf32>, tensor<5x4xf32>) -> (tensor<2x4xf32>)
  return
}

// -----

func.func @contract_c4(%a: tensor<2x3xbf16>, %b: tensor<3x4xbf16>) {
  // expected-error@+1 {{needs results of 'bf16' or 'f32'}}
  %r = vmesh.contract "ik,kj->ij" %a, %b
      : (tensor<2x3xbf16>, tensor<3x4xbf16>) -> (tensor<2x4xf64>)
  return
}

// -----

func.func @ragged_contract_c1(%a: tensor<5x8xf32>, %b: tensor<3x8x2xf32>, %c: tensor<5xi64>) {
  // expected-error@+1 {{needs an equation such as}}
  %r = vmesh.ragged_contract "rk,*kn->rn" %a, %b, %c
      : (tensor<5x8xf32>, tensor<3x8x2xf32>, tensor<5xi64>) -> (tensor<5x2xf32>)
  return
}

// -----

func.func @ragged_contract_c2(%a: tensor<5x8xf32>, %b: tensor<3x8x2xf32>, %c: tensor<5xi64>) {
  // expected-error@+1 {{needs one '*'}}
  %r = vmesh.ragged_contract "rk,ekn,r->rn" %a, %b, %c
      : (tensor<5x8xf32>, tensor<3x8x2xf32>, tensor<5xi64>) -> (tensor<5x2xf32>)
  return
}

// -----

func.func @ragged_contract_c3(%a: tensor<5x8xf32>, %b: tensor<3x8x2xf32>, %c: tensor<5xi64>) {
  // expected-error@+1 {{needs 'k' in at least two tensors}}
  %r = vmesh.ragged_contract "rk,*jn,r->rn" %a, %b, %c
      : (tensor<5x8xf32>, tensor<3x8x2xf32>, tensor<5xi64>) -> (tensor<5x2xf32>)
  return
}

// -----

func.func @ragged_contract_c4(%a: tensor<5x8xf32>, %b: tensor<3x8x2xf32>, %c: tensor<2xi64>) {
  // expected-error@+1 {{needs each letter of the ids in the first operand}}
  %r = vmesh.ragged_contract "rk,*kn,n->rn" %a, %b, %c
      : (tensor<5x8xf32>, tensor<3x8x2xf32>, tensor<2xi64>) -> (tensor<5x2xf32>)
  return
}

// -----

func.func @ragged_contract_c5(%a: tensor<5x8xf32>, %b: tensor<3x8x2xf32>, %c: tensor<4xi64>) {
  // expected-error@+1 {{needs equal sizes}}
  %r = vmesh.ragged_contract "rk,*kn,r->rn" %a, %b, %c
      : (tensor<5x8xf32>, tensor<3x8x2xf32>, tensor<4xi64>) -> (tensor<5x2xf32>)
  return
}

// -----

func.func @ragged_contract_c6(%a: tensor<5x8xf32>, %b: tensor<3x8x2xf32>, %c: tensor<5xi64>) {
  // expected-error@+1 {{needs results of 'f32'}}
  %r = vmesh.ragged_contract "rk,*kn,r->rn" %a, %b, %c
      : (tensor<5x8xf32>, tensor<3x8x2xf32>, tensor<5xi64>) -> (tensor<5x2xf64>)
  return
}

// -----

func.func @attention_c1(%a: tensor<4x8xf32>, %b: tensor<2x6x8xf32>, %c: tensor<6x3xf32>) {
  // expected-error@+1 {{of tensor rank 2}}
  %r:3 = vmesh.attention %a, %b, %c
      : (tensor<4x8xf32>, tensor<2x6x8xf32>, tensor<6x3xf32>) -> (tensor<4x3xf32>, tensor<4xf32>, tensor<4xf32>)
  return
}

// -----

func.func @attention_c2(%a: tensor<3x4x8xf32>, %b: tensor<2x6x8xf32>, %c: tensor<2x6x3xf32>) {
  // expected-error@+1 {{which its 2 heads of keys do not divide}}
  %r:3 = vmesh.attention %a, %b, %c
      : (tensor<3x4x8xf32>, tensor<2x6x8xf32>, tensor<2x6x3xf32>) -> (tensor<3x4x3xf32>, tensor<3x4xf32>, tensor<3x4xf32>)
  return
}

// -----

func.func @attention_c3(%a: tensor<4x8xf32>, %b: tensor<6x8xf32>, %c: tensor<7x3xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r:3 = vmesh.attention %a, %b, %c
      : (tensor<4x8xf32>, tensor<6x8xf32>, tensor<7x3xf32>) -> (tensor<4x3xf32>, tensor<4xf32>, tensor<4xf32>)
  return
}

// -----

func.func @attention_c4(%a: tensor<4x8xf32>, %b: tensor<6x8xf32>, %c: tensor<6x3xf32>, %d: tensor<4x5xi1>) {
  // expected-error@+1 {{needs equal sizes}}
  %r:3 = vmesh.attention %a, %b, %c mask %d
      : (tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x3xf32>, tensor<4x5xi1>) -> (tensor<4x3xf32>, tensor<4xf32>, tensor<4xf32>)
  return
}

// -----

func.func @attention_c5(%a: tensor<4x8xf32>, %b: tensor<6x8xf32>, %c: tensor<6x3xf32>) {
  // expected-error@+1 {{seeds exactly if that is not 0}}
  %r:3 = vmesh.attention %a, %b, %c dropout = 0.5
      : (tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x3xf32>) -> (tensor<4x3xf32>, tensor<4xf32>, tensor<4xf32>)
  return
}

// -----

func.func @attention_c6(%a: tensor<4x8xf32>, %b: tensor<6x8xf32>, %c: tensor<6x3xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r:3 = vmesh.attention %a, %b, %c
      : (tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x3xf32>) -> (tensor<4x8xf32>, tensor<4xf32>, tensor<4xf32>)
  return
}

// -----

func.func @attention_c7(%a: tensor<4x8xf32>, %b: tensor<6x8xf32>, %c: tensor<6x3xf32>) {
  // expected-error@+1 {{needs results of 'f32'}}
  %r:3 = vmesh.attention %a, %b, %c
      : (tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x3xf32>) -> (tensor<4x3xf64>, tensor<4xf32>, tensor<4xf32>)
  return
}

// -----

func.func @attention_c8(
    %a: tensor<4x8xf32>, %b: tensor<6x8xf32>, %c: tensor<6x3xf32>, %d: tensor<4x3xf64>, %e: tensor<4xf32>, %f: tensor<4xf32>, %g: tensor<4xf32>) {
  // expected-error@+1 {{cannot take a gradient of 'f64'}}
  %r:3 = vmesh.attention_grad %a, %b, %c, %d, %e, %f, %g
      : (tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x3xf32>, tensor<4x3xf64>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x3xf32>)
  return
}

// -----

func.func @convolution_c1(%a: tensor<2x3x8xf32>, %b: tensor<4x3x3x3xf32>) {
  // expected-error@+1 {{needs a second operand of tensor rank 3}}
  %r = vmesh.convolution "nc,oc->no" %a, %b
      : (tensor<2x3x8xf32>, tensor<4x3x3x3xf32>) -> (tensor<2x4x6xf32>)
  return
}

// -----

// convolution_c1
func.func @no_window(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>) {
  // expected-error@+1 {{needs a first operand of tensor rank 3}}
  %r = vmesh.convolution "nc,oc->no" %a, %b : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @convolution_c2(%a: tensor<2x3x8xf32>, %b: tensor<4x5x3xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r = vmesh.convolution "nc,oc->no" %a, %b
      : (tensor<2x3x8xf32>, tensor<4x5x3xf32>) -> (tensor<2x4x6xf32>)
  return
}

// -----

func.func @convolution_c3(%a: tensor<2x3x2xf32>, %b: tensor<4x3x3xf32>) {
  // expected-error@+1 {{a window that fits}}
  %r = vmesh.convolution "nc,oc->no" %a, %b
      : (tensor<2x3x2xf32>, tensor<4x3x3xf32>) -> (tensor<2x4x1xf32>)
  return
}

// -----

func.func @convolution_c4(%a: tensor<2x4x5xf32>, %b: tensor<4x3x3xf32>) {
  // expected-error@+1 {{gives 6 elements along dim 2, not 5}}
  %r = vmesh.convolution_input_grad "no,oc->nc" %a, %b
      : (tensor<2x4x5xf32>, tensor<4x3x3xf32>) -> (tensor<2x3x8xf32>)
  return
}

// -----

func.func @convolution_c5(%a: tensor<2x3x8xf32>, %b: tensor<2x4x6xf32>) {
  // expected-error@+1 {{needs results of 'f32'}}
  %r = vmesh.convolution_weight_grad "nc,no->oc" %a, %b
      : (tensor<2x3x8xf32>, tensor<2x4x6xf32>) -> (tensor<4x3x3xf16>)
  return
}

// -----

func.func @softmax_c1(%a: tensor<2x3xf32>) {
  // expected-error@+1 {{has 2 in 'dim'}}
  %r = vmesh.softmax %a dim = 2
      : (tensor<2x3xf32>) -> (tensor<2x3xf32>)
  return
}

// -----

func.func @softmax_c2(%a: tensor<2x3xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r = vmesh.softmax %a dim = 1
      : (tensor<2x3xf32>) -> (tensor<2x4xf32>)
  return
}

// -----

func.func @log_softmax_c1(%a: tensor<2x3xf32>) {
  // expected-error@+1 {{has 2 in 'dim'}}
  %r = vmesh.log_softmax %a dim = 2
      : (tensor<2x3xf32>) -> (tensor<2x3xf32>)
  return
}

// -----

func.func @log_softmax_c2(%a: tensor<2x3xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r = vmesh.log_softmax %a dim = 1
      : (tensor<2x3xf32>) -> (tensor<2x4xf32>)
  return
}

// -----

func.func @normalize_c1(%a: tensor<2x3xf32>) {
  // expected-error@+1 {{has 1 twice in 'dims'}}
  %r:3 = vmesh.normalize %a dims = [1, 1]
      : (tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2xf32>, tensor<2xf32>)
  return
}

// -----

func.func @normalize_c2(%a: tensor<2x3xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r:3 = vmesh.normalize %a dims = [1]
      : (tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2xf32>, tensor<3xf32>)
  return
}

// -----

func.func @normalize_grad_c1(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>, %c: tensor<2xf32>, %d: tensor<2xf32>) {
  // expected-error@+1 {{has 2 in 'dims'}}
  %r = vmesh.normalize_grad %a, %b, %c, %d dims = [2]
      : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<2x3xf32>)
  return
}

// -----

func.func @normalize_grad_c2(
    %a: tensor<2x3xf32>, %b: tensor<2x3xf32>, %c: tensor<2x1xf32>, %d: tensor<2xf32>) {
  // expected-error@+1 {{needs a mean and a scale of tensor rank 1}}
  %r = vmesh.normalize_grad %a, %b, %c, %d dims = [1]
      : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x1xf32>, tensor<2xf32>) -> (tensor<2x3xf32>)
  return
}

// -----

func.func @var_mean_c1(%a: tensor<2x3xf32>) {
  // expected-error@+1 {{has 2 in 'dims'}}
  %r:2 = vmesh.var_mean %a dims = [2]
      : (tensor<2x3xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  return
}

// -----

func.func @var_mean_c2(%a: tensor<2x3xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r:2 = vmesh.var_mean %a dims = [1]
      : (tensor<2x3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
  return
}

// -----

func.func @extremum_c1(%a: tensor<2x3xf32>) {
  // expected-error@+1 {{needs 'max' or 'min'}}
  %r:2 = vmesh.extremum sum %a dim = 1
      : (tensor<2x3xf32>) -> (tensor<2xf32>, tensor<2xi64>)
  return
}

// -----

func.func @extremum_c2(%a: tensor<2x0xf32>) {
  // expected-error@+1 {{needs at least one element}}
  %r:2 = vmesh.extremum max %a dim = 1
      : (tensor<2x0xf32>) -> (tensor<2xf32>, tensor<2xi64>)
  return
}

// -----

func.func @extremum_c3(%a: tensor<2x3xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r:2 = vmesh.extremum max %a dim = 1
      : (tensor<2x3xf32>) -> (tensor<2xf32>, tensor<3xi64>)
  return
}

// -----

func.func @cholesky_c1(%a: tensor<3x3xbf16>) {
  // expected-error@+1 {{needs f32 or f64}}
  %r = vmesh.cholesky %a
      : (tensor<3x3xbf16>) -> (tensor<3x3xbf16>)
  return
}

// -----

func.func @cholesky_c2(%a: tensor<3x4xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r = vmesh.cholesky %a
      : (tensor<3x4xf32>) -> (tensor<3x4xf32>)
  return
}

// -----

func.func @lu_c1(%a: tensor<3x3xf16>) {
  // expected-error@+1 {{needs f32 or f64}}
  %r:2 = vmesh.lu %a
      : (tensor<3x3xf16>) -> (tensor<3x3xf16>, tensor<3xi64>)
  return
}

// -----

func.func @lu_c2(%a: tensor<5x3xf32>) {
  // expected-error@+1 {{has a diagonal of 3}}
  %r:2 = vmesh.lu %a
      : (tensor<5x3xf32>) -> (tensor<5x3xf32>, tensor<5xi64>)
  return
}

// -----

func.func @qr_c1(%a: tensor<3x3xf16>) {
  // expected-error@+1 {{needs f32 or f64}}
  %r:2 = vmesh.qr %a
      : (tensor<3x3xf16>) -> (tensor<3x3xf16>, tensor<3x3xf16>)
  return
}

// -----

func.func @qr_c2(%a: tensor<3xf32>) {
  // expected-error@+1 {{needs matrices of tensor rank 2}}
  %r:2 = vmesh.qr %a
      : (tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
  return
}

// -----

func.func @triangular_solve_c1(%a: tensor<3x3xf16>, %b: tensor<3x2xf16>) {
  // expected-error@+1 {{needs f32 or f64}}
  %r = vmesh.triangular_solve %a, %b
      : (tensor<3x3xf16>, tensor<3x2xf16>) -> (tensor<3x2xf16>)
  return
}

// -----

func.func @triangular_solve_c2(%a: tensor<3x3xf32>, %b: tensor<4x2xf32>) {
  // expected-error@+1 {{needs equal sizes}}
  %r = vmesh.triangular_solve %a, %b
      : (tensor<3x3xf32>, tensor<4x2xf32>) -> (tensor<4x2xf32>)
  return
}

// -----

func.func @repeat_c1(%a: tensor<2xf32>) {
  // expected-error@+1 {{needs a count from 0}}
  %r:2 = vmesh.repeat -1 (%a) {
  ^bb0(%turn: tensor<i64>, %x: tensor<2xf32>):
    vmesh.yield %x, %x : tensor<2xf32>, tensor<2xf32>
  } : (tensor<2xf32>) -> (tensor<2xf32>, tensor<3x2xf32>)
  return
}

// -----

func.func @repeat_c2(%a: tensor<2xf32>) {
  // expected-error@+1 {{needs a region that takes a tensor<i64>}}
  %r:2 = vmesh.repeat 3 (%a) {
  ^bb0(%x: tensor<2xf32>):
    vmesh.yield %x, %x : tensor<2xf32>, tensor<2xf32>
  } : (tensor<2xf32>) -> (tensor<2xf32>, tensor<3x2xf32>)
  return
}

// -----

func.func @repeat_c3(%a: tensor<2xf32>) {
  // expected-error@+1 {{needs every value #0 to be}}
  %r:2 = vmesh.repeat 3 (%a) {
  ^bb0(%turn: tensor<i64>, %x: tensor<2xf32>):
    vmesh.yield %x, %x : tensor<2xf32>, tensor<2xf32>
  } : (tensor<2xf32>) -> (tensor<4xf32>, tensor<3x2xf32>)
  return
}

// -----

func.func @repeat_c4(%a: tensor<2xf32>) {
  // expected-error@+1 {{needs a stacked result to be 'tensor<4x2xf32>'}}
  %r:2 = vmesh.repeat 4 (%a) {
  ^bb0(%turn: tensor<i64>, %x: tensor<2xf32>):
    vmesh.yield %x, %x : tensor<2xf32>, tensor<2xf32>
  } : (tensor<2xf32>) -> (tensor<2xf32>, tensor<3x2xf32>)
  return
}
