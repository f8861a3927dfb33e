// RUN: vmesh-opt %s --vmesh-to-cpu | FileCheck %s --implicit-check-not='llvm.func internal'

// The three turns read other rows, and are one function.
// CHECK: llvm.func internal
!row = tensor<1x64xf32>
func.func @main(%x: tensor<4x64xf32>) -> (!row, !row, !row) {
  %a = vmesh.slice %x dim = 0 start = 1 : (tensor<4x64xf32>) -> !row
  %b = vmesh.slice %x dim = 0 start = 2 : (tensor<4x64xf32>) -> !row
  %c = vmesh.slice %x dim = 0 start = 3 : (tensor<4x64xf32>) -> !row
  return %a, %b, %c : !row, !row, !row
}
