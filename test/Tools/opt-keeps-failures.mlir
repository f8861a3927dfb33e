// RUN: vmesh-opt %s --split-input-file --canonicalize | FileCheck %s
// RUN: vmesh-opt %s --split-input-file --pass-pipeline='builtin.module(func.func(cse))' | FileCheck %s

// CHECK-LABEL: func.func @program
// CHECK: vmesh.check {{.*}} "'arith.remui' divides by zero"
func.func @program(%x: i32) -> tensor<4xf32> {
  %unused = arith.remui %x, %x : i32
  %y = vmesh.arange : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @nothing_can_fail
// CHECK: arith.muli
func.func @nothing_can_fail(%x: i32) -> (i32, tensor<4xf32>) {
  %square = arith.muli %x, %x : i32
  %y = vmesh.arange : tensor<4xf32>
  return %square, %y : i32, tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @only_upstream
// CHECK: arith.divsi
func.func @only_upstream(%x: i32, %y: i32) -> i32 {
  %quotient = arith.divsi %x, %y : i32
  return %quotient : i32
}
