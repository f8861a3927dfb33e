// RUN: vmesh-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{has a malformed 'kernel.entry'}}
func.func private @f() attributes {kernel.entry = {}}

// -----

func.func @no_index(%x: i32) {
  // expected-error @below {{needs a region that takes 'i64', 'i32'}}
  kernel.loops [4] parallel = 1 with(%x : i32) {
  ^bb0(%a: i32):
  }
  return
}

// -----

func.func @empty_loop(%x: i32) {
  // expected-error @below {{needs loops that run at least once}}
  kernel.loops [0] parallel = 1 with(%x : i32) {
  ^bb0(%i: i64, %a: i32):
  }
  return
}

// -----

func.func @too_parallel(%x: i32) {
  // expected-error @below {{has more parallel loops than loops}}
  kernel.loops [4] parallel = 2 with(%x : i32) {
  ^bb0(%i: i64, %a: i32):
  }
  return
}

// -----

func.func @term_of_another_type(%x: i32) {
  // expected-error @below {{needs a region that yields 'f32'}}
  %y = kernel.reduce sum [4] {
  ^bb0(%i: i64):
    kernel.yield %x : i32
  } : f32
  return
}

// -----

func.func @no_strides(%x: memref<4xf32>) {
  // expected-error @below {{needs four counts, and a positive size and two strides for each loop}}
  kernel.matmul %x, %x into %x {counts = array<i64: 0, 1, 1, 1>, sizes = array<i64: 2, 2, 2>,
      lhs_strides = array<i64>, rhs_strides = array<i64>}
      : memref<4xf32>, memref<4xf32>, memref<4xf32>
  return
}

// -----

func.func @odd_width(%x: memref<4xi4>, %i: i64) {
  // expected-error @below {{must be a flat buffer}}
  %y = kernel.load %x[%i] : memref<4xi4>
  return
}

// -----

func.func @endless(%x: i32) {
  // expected-error @below {{runs more than 2^56 times}}
  kernel.loops [4294967296, 4294967296] parallel = 1 with(%x : i32) {
  ^bb0(%i: i64, %j: i64, %a: i32):
  }
  return
}

// -----

func.func @host_code_in_a_kernel(%x: i32) {
  kernel.loops [4] parallel = 1 with(%x : i32) {
  ^bb0(%i: i64, %a: i32):
    // expected-error @below {{cannot be part of a kernel}}
    %seed = kernel.seed
  }
  return
}

// -----

func.func @no_loop(%x: i32) {
  // expected-error @below {{needs at least one loop, and sum, prod, max or min}}
  %y = kernel.reduce sum [] {
    kernel.yield %x : i32
  } : i32
  return
}

// -----

func.func @long_stride(%x: memref<4xf32>) {
  // expected-error @below {{reaches past the end of a buffer}}
  kernel.matmul %x, %x into %x {counts = array<i64: 0, 1, 1, 1>, sizes = array<i64: 2, 2, 2>,
      lhs_strides = array<i64: 3, 0, 1>, rhs_strides = array<i64: 0, 1, 2>}
      : memref<4xf32>, memref<4xf32>, memref<4xf32>
  return
}

// -----

func.func @short_buffer(%x: memref<4xf32>) {
  // expected-error @below {{needs a buffer that holds 'tensor<5xf32>'}}
  kernel.collective %x into %x {axes = 1, input_type = tensor<5xf32>} : memref<4xf32>, memref<4xf32>
  return
}

// -----

func.func @no_such_dim(%x: memref<4xf32>) {
  // expected-error @below {{needs a dim of a tensor of real numbers or booleans}}
  kernel.scan %x into %x {combiner = #vmesh.combiner<sum>, dim = 1, input_type = tensor<4xf32>}
      : memref<4xf32>, memref<4xf32>
  return
}

// -----

func.func @keeps_too_many(%x: memref<4xf32>, %i: memref<4xi64>) {
  // expected-error @below {{cannot keep 5 elements of a line}}
  kernel.sort %x, %i into %x, %i {dim = 0, kept = 5, input_type = tensor<4xf32>}
      : memref<4xf32>, memref<4xi64>, memref<4xf32>, memref<4xi64>
  return
}

// -----

func.func @missing_buffer() {
  // expected-error @below {{needs a buffer for each operand and result of its callee}}
  kernel.call "box"() {callee_type = () -> tensor<4xf32>}
  return
}

// -----

// expected-error @below {{needs one block that takes flat buffers, and no results}}
func.func @takes_a_scalar(%x: i32) attributes {
    kernel.entry = {arena_bytes = 0, donated = array<i64>, donors = array<i64>, type = () -> ()}} {
  return
}

// -----

func.func @chooses_a_buffer(%x: memref<4xi8>) attributes {
    kernel.entry = {arena_bytes = 0, donated = array<i64>, donors = array<i64>, type = () -> ()}} {
  %true = arith.constant true
  // expected-error @below {{cannot take or give a buffer}}
  %y = arith.select %true, %x, %x : memref<4xi8>
  return
}

// -----

// expected-error @below {{has a malformed 'kernel.entry'}}
func.func private @donates_nothing() attributes {
    kernel.entry = {arena_bytes = 0, donated = array<i64: 0>, donors = array<i64>, type = () -> ()}}

// -----

func.func @main(%x: memref<16xf32>, %y: memref<16xf32>) {
  // expected-error @below {{a length that it can take}}
  kernel.fft %x into %y {sizes = array<i64: 1, 8, 1>, length = 131, count = 8}
      : memref<16xf32>, memref<16xf32>
  return
}

// -----

func.func @main(%x: memref<16xf32>, %y: memref<16xf32>) {
  // expected-error @below {{which hold its lines}}
  kernel.fft %x into %y {sizes = array<i64: 2, 8, 1>, length = 8, count = 8, real}
      : memref<16xf32>, memref<16xf32>
  return
}

// -----

func.func @main(%x: memref<16xf32>, %y: memref<16xf32>) {
  // expected-error @below {{needs a routine that it knows}}
  kernel.matrices "svd" (%x : memref<16xf32>) into (%y : memref<16xf32>)
      {sizes = array<i64: 1, 4, 4>, layouts = [array<i64: 0, 0, 4, 1>]}
  return
}

// -----

func.func @main(%x: memref<16xf32>, %y: memref<16xf32>) {
  // expected-error @below {{reaches past the end of a buffer}}
  kernel.matrices "cholesky" (%x : memref<16xf32>) into (%y : memref<16xf32>)
      {sizes = array<i64: 1, 4, 4>, layouts = [array<i64: 1, 0, 4, 1>]}
  return
}

// -----

func.func @main(%x: memref<16xf32>, %y: memref<16xf32>) {
  // expected-error @below {{outputs that hold its results}}
  kernel.matrices "lu" (%x : memref<16xf32>) into (%y : memref<16xf32>)
      {sizes = array<i64: 1, 4, 4>, layouts = [array<i64: 0, 0, 4, 1>]}
  return
}

// -----

func.func @main(%x: tensor<4x16xf32>) -> tensor<4x9x2xf32> {
  // expected-error @below {{ends with its results}}
  %y = kernel.routine "fft" [0.0] (%x) or {
  ^bb0(%inner: tensor<4x16xf32>):
    kernel.end %inner : tensor<4x16xf32>
  } {flops = 1.0} : (tensor<4x16xf32>) -> tensor<4x9x2xf32>
  return %y : tensor<4x9x2xf32>
}

// -----

func.func @main(%x: memref<64xf32>, %y: memref<90xf32>) {
  // expected-error @below {{fit no routine}}
  kernel.library "fft" [0.0] (%x, %y : memref<64xf32>, memref<90xf32>) or {
    kernel.end
  } {callee_type = (tensor<4x16xf32>) -> tensor<5x9x2xf32>, flops = 1.0}
  return
}
