// RUN: vmesh-opt %s --vmesh-to-kernels=gpu --vmesh-map-to-gpu \
// RUN:   | FileCheck %s --check-prefixes=CHECK,ORDERED --implicit-check-not='{{kernel.launch|atomicrmw}}'
// RUN: vmesh-opt %s --vmesh-to-kernels=gpu --vmesh-map-to-gpu=atomic-scatter \
// RUN:   | FileCheck %s --check-prefixes=CHECK,ATOMIC --implicit-check-not='{{kernel.launch|atomicrmw}}'

// CHECK-LABEL: func.func @floats
// ORDERED: kernel.launch "map_
// ORDERED: kernel.launch "sort_
// CHECK: kernel.launch "scatter_
func.func @floats(%t: tensor<9x8xf32> {vmesh.donate}, %u: tensor<99x8xf32>, %i: tensor<99xi64>)
    -> tensor<9x8xf32> {
  %y = vmesh.scatter sum %u into %t[%i] table_dims = [none, 1] index_dims = [0] {unchecked}
      : (tensor<99x8xf32>, tensor<9x8xf32>, tensor<99xi64>) -> tensor<9x8xf32>
  return %y : tensor<9x8xf32>
}

// A table that must be copied first is written once, with its updates.
// CHECK-LABEL: func.func @copied
// CHECK: kernel.launch "map_
// ORDERED: kernel.launch "sort_
// ORDERED: kernel.launch "map_
// ORDERED: kernel.launch "leaders_
// ORDERED: kernel.launch "fill_scatter_
// ATOMIC: kernel.launch "scatter_
func.func @copied(%t: tensor<999x96xf32>, %u: tensor<500x96xf32>, %i: tensor<500xi64>)
    -> tensor<999x96xf32> {
  %y = vmesh.scatter sum %u into %t[%i] table_dims = [none, 1] index_dims = [0] {unchecked}
      : (tensor<500x96xf32>, tensor<999x96xf32>, tensor<500xi64>) -> tensor<999x96xf32>
  return %y : tensor<999x96xf32>
}

// Integers give the same sum in any order.
// CHECK-LABEL: func.func @integers
// CHECK: kernel.launch "scatter_
func.func @integers(%t: tensor<9x8xi32> {vmesh.donate}, %u: tensor<99x8xi32>, %i: tensor<99xi64>)
    -> tensor<9x8xi32> {
  %y = vmesh.scatter sum %u into %t[%i] table_dims = [none, 1] index_dims = [0] {unchecked}
      : (tensor<99x8xi32>, tensor<9x8xi32>, tensor<99xi64>) -> tensor<9x8xi32>
  return %y : tensor<9x8xi32>
}

// ATOMIC-COUNT-2: llvm.atomicrmw fadd
// CHECK: llvm.atomicrmw add
