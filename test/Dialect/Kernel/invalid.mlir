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
