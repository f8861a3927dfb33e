// RUN: vmesh-opt %s --vmesh-to-kernels | FileCheck %s --implicit-check-not='{{kernel.loops|memref.alloc}}'

!x = tensor<1000xf32>
!i = tensor<3xi64>
!u = tensor<3xf32>

// Only the updates are visited, in order, since their indices may repeat.
// CHECK-LABEL: func.func @donated
// CHECK-SAME: (%[[X:[^:]+]]: {{.*}} donors = array<i64: 0>
// CHECK: kernel.loops [3] parallel = 0 with({{.*}}%[[X]]
// CHECK:   kernel.store sum
func.func @donated(%x: !x {vmesh.donate}, %i: !i, %u: !u) -> !x {
  %y = vmesh.scatter sum %u into %x[%i] table_dims = [none] index_dims = [0] {unchecked} : (!u, !x, !i) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @not_donated
// CHECK-SAME: donors = array<i64: -1>
// CHECK: kernel.loops [1000]
// CHECK: kernel.loops [3]
func.func @not_donated(%x: !x, %i: !i, %u: !u) -> !x {
  %y = vmesh.scatter sum %u into %x[%i] table_dims = [none] index_dims = [0] {unchecked} : (!u, !x, !i) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @donated_but_still_needed
// CHECK-SAME: donors = array<i64: -1, 0>
// CHECK: kernel.loops [1000]
// CHECK: kernel.loops [3]
func.func @donated_but_still_needed(%x: !x {vmesh.donate}, %i: !i, %u: !u) -> (!x, !x) {
  %y = vmesh.scatter sum %u into %x[%i] table_dims = [none] index_dims = [0] {unchecked} : (!u, !x, !i) -> !x
  return %y, %x : !x, !x
}

// CHECK-LABEL: func.func @elementwise_in_place
// CHECK-SAME: (%[[X:[^:]+]]: {{.*}} donors = array<i64: 0>
// CHECK: kernel.loops [1000] parallel = 1 with(%[[X]] : memref<1000xf32>)
func.func @elementwise_in_place(%x: !x {vmesh.donate}) -> !x {
  %y = vmesh.exp %x : !x
  return %y : !x
}

// A transpose would overwrite elements that it has yet to read.
// CHECK-LABEL: func.func @transpose_is_not_in_place
// CHECK-SAME: donors = array<i64: -1>
// CHECK: kernel.loops [8, 8]
func.func @transpose_is_not_in_place(%x: tensor<8x8xf32> {vmesh.donate}) -> tensor<8x8xf32> {
  %y = vmesh.transpose %x dims = [1, 0] : (tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: func.func @a_temporary_has_its_own_buffer
// CHECK-SAME: (%[[X:[^:]+]]: {{.*}} donors = array<i64: 0>
// CHECK: %[[T:.+]] = memref.alloc
// CHECK: kernel.loops [1000] parallel = 1 with(%[[X]], %[[T]] :
// CHECK: memref.alloc
// CHECK: kernel.loops [1000] parallel = 1 with(%[[T]], %{{.+}}, %[[X]] :
func.func @a_temporary_has_its_own_buffer(%x: !x {vmesh.donate}) -> !x {
  %t = vmesh.exp %x : !x
  %sums = vmesh.scan sum %t dim = 0 : !x
  %y = vmesh.mul %t, %sums : !x
  return %y : !x
}

// CHECK-LABEL: func.func @what_is_assigned_has_not
// CHECK-SAME: (%[[X:[^:]+]]: {{.*}} donors = array<i64: 0>
// CHECK: kernel.loops [1000] parallel = 1 with(%[[X]] :
// CHECK: memref.alloc
// CHECK: kernel.loops [1000] parallel = 1 with(%[[X]], %{{[^ ]+}} :
func.func @what_is_assigned_has_not(%x: !x {vmesh.donate = 0}) -> !x {
  %t = vmesh.exp %x : !x
  %written = vmesh.assign %t to 0 : !x
  %sums = vmesh.scan sum %written dim = 0 : !x
  %y = vmesh.mul %written, %sums : !x
  return %y : !x
}

// CHECK-LABEL: func.func @only_the_named_result
// CHECK-SAME: (%[[X:[^:]+]]: {{.*}} donors = array<i64: -1, 0>
// CHECK: kernel.loops [1000] parallel = 1 with(%[[X]], %{{[^ ]+}} :
// CHECK: kernel.loops [1000] parallel = 1 with(%[[X]] :
func.func @only_the_named_result(%x: !x {vmesh.donate = 1}) -> (!x, !x) {
  %other = vmesh.exp %x : !x
  %y = vmesh.arange : !x
  return %other, %y : !x, !x
}
