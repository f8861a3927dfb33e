// RUN: vmesh-opt %s --cse --canonicalize | FileCheck %s --implicit-check-not='= vmesh.'

!t = tensor<3x2xf32>
!i = tensor<3xi64>

// CHECK-LABEL: func.func @what_can_fail_stays
func.func @what_can_fail_stays(%t: !t, %i: !i) {
  // CHECK: = vmesh.gather
  %0 = vmesh.gather %t[%i] table_dims = [none, 1] index_dims = [0] : (!t, !i) -> !t
  // CHECK: = vmesh.scatter
  %1 = vmesh.scatter %t into %t[%i] table_dims = [none, 1] index_dims = [0] : (!t, !t, !i) -> !t
  // CHECK: = vmesh.floor_div
  %2 = vmesh.floor_div %i, %i : !i
  // CHECK: = vmesh.remainder
  %3 = vmesh.remainder %i, %i : !i
  // CHECK: = vmesh.embedding
  %4 = vmesh.embedding %t, %i : (!t, !i) -> !t
  // CHECK: = vmesh.one_hot
  %5 = vmesh.one_hot %i classes = 2 : (!i) -> !t
  // CHECK: = vmesh.index_add
  %6 = vmesh.index_add %t, %i, %t dim = 0 : (!t, !i, !t) -> !t
  // CHECK: = vmesh.cross_entropy
  %7 = vmesh.cross_entropy %t, %i : (!t, !i) -> tensor<3xf32>
  return
}

// CHECK-LABEL: func.func @what_is_unchecked_goes
func.func @what_is_unchecked_goes(%t: !t, %i: !i) {
  %0 = vmesh.gather %t[%i] table_dims = [none, 1] index_dims = [0] {unchecked} : (!t, !i) -> !t
  %1 = vmesh.scatter %t into %t[%i] table_dims = [none, 1] index_dims = [0] {unchecked} : (!t, !t, !i) -> !t
  %2 = vmesh.floor_div %i, %i {unchecked} : !i
  %3 = vmesh.remainder %i, %i {unchecked} : !i
  return
}
