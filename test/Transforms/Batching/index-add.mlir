// RUN: vmesh-opt %s --vmesh-eliminate-vmap --vmesh-simplify | FileCheck %s \
// RUN:   --implicit-check-not='vmesh.{{vmap|batch_loop|scatter|reshape|arange}}' --implicit-check-not=scf.

// Whichever operands are batched, there is one scatter, with the batch as a parallel factor.
!x = tensor<9xf32>
!index = tensor<2xi64>
!source = tensor<2xf32>
!xs = tensor<6x9xf32>
!indices = tensor<6x2xi64>
!sources = tensor<6x2xf32>

// CHECK-LABEL: func.func @input_and_index_and_source(
// CHECK: vmesh.scatter sum {{.*}} table_dims = [0, none] index_dims = [0, 1]
func.func @input_and_index_and_source(%x: !xs, %index: !indices, %source: !sources) -> !xs {
  %y = vmesh.vmap (%x, %index, %source) in_dims = [0, 0, 0] out_dims = [0] {
  ^bb0(%row: !x, %i: !index, %s: !source):
    %sum = vmesh.index_add %row, %i, %s dim = 0 : (!x, !index, !source) -> !x
    vmesh.yield %sum : !x
  } : (!xs, !indices, !sources) -> !xs
  return %y : !xs
}

// CHECK-LABEL: func.func @input_and_index(
// CHECK: vmesh.scatter sum {{.*}} table_dims = [0, none] index_dims = [0, 1]
func.func @input_and_index(%x: !xs, %index: !indices, %source: !source) -> !xs {
  %y = vmesh.vmap (%x, %index, %source) in_dims = [0, 0, none] out_dims = [0] {
  ^bb0(%row: !x, %i: !index, %s: !source):
    %sum = vmesh.index_add %row, %i, %s dim = 0 : (!x, !index, !source) -> !x
    vmesh.yield %sum : !x
  } : (!xs, !indices, !source) -> !xs
  return %y : !xs
}

// CHECK-LABEL: func.func @input_and_source(
// CHECK: vmesh.scatter sum {{.*}} table_dims = [0, none] index_dims = [1]
func.func @input_and_source(%x: !xs, %index: !index, %source: !sources) -> !xs {
  %y = vmesh.vmap (%x, %index, %source) in_dims = [0, none, 0] out_dims = [0] {
  ^bb0(%row: !x, %i: !index, %s: !source):
    %sum = vmesh.index_add %row, %i, %s dim = 0 : (!x, !index, !source) -> !x
    vmesh.yield %sum : !x
  } : (!xs, !index, !sources) -> !xs
  return %y : !xs
}

// CHECK-LABEL: func.func @input(
// CHECK: vmesh.scatter sum {{.*}} table_dims = [0, none] index_dims = [1]
func.func @input(%x: !xs, %index: !index, %source: !source) -> !xs {
  %y = vmesh.vmap (%x, %index, %source) in_dims = [0, none, none] out_dims = [0] {
  ^bb0(%row: !x, %i: !index, %s: !source):
    %sum = vmesh.index_add %row, %i, %s dim = 0 : (!x, !index, !source) -> !x
    vmesh.yield %sum : !x
  } : (!xs, !index, !source) -> !xs
  return %y : !xs
}

// CHECK-LABEL: func.func @index_and_source(
// CHECK: vmesh.scatter sum {{.*}} table_dims = [0, none] index_dims = [0, 1]
func.func @index_and_source(%x: !x, %index: !indices, %source: !sources) -> !xs {
  %y = vmesh.vmap (%x, %index, %source) in_dims = [none, 0, 0] out_dims = [0] {
  ^bb0(%row: !x, %i: !index, %s: !source):
    %sum = vmesh.index_add %row, %i, %s dim = 0 : (!x, !index, !source) -> !x
    vmesh.yield %sum : !x
  } : (!x, !indices, !sources) -> !xs
  return %y : !xs
}

// CHECK-LABEL: func.func @index(
// CHECK: vmesh.scatter sum {{.*}} table_dims = [0, none] index_dims = [0, 1]
func.func @index(%x: !x, %index: !indices, %source: !source) -> !xs {
  %y = vmesh.vmap (%x, %index, %source) in_dims = [none, 0, none] out_dims = [0] {
  ^bb0(%row: !x, %i: !index, %s: !source):
    %sum = vmesh.index_add %row, %i, %s dim = 0 : (!x, !index, !source) -> !x
    vmesh.yield %sum : !x
  } : (!x, !indices, !source) -> !xs
  return %y : !xs
}

// CHECK-LABEL: func.func @source(
// CHECK: vmesh.scatter sum {{.*}} table_dims = [0, none] index_dims = [1]
func.func @source(%x: !x, %index: !index, %source: !sources) -> !xs {
  %y = vmesh.vmap (%x, %index, %source) in_dims = [none, none, 0] out_dims = [0] {
  ^bb0(%row: !x, %i: !index, %s: !source):
    %sum = vmesh.index_add %row, %i, %s dim = 0 : (!x, !index, !source) -> !x
    vmesh.yield %sum : !x
  } : (!x, !index, !sources) -> !xs
  return %y : !xs
}
