// RUN: vmesh-opt %s --vmesh-to-cpu | FileCheck %s --implicit-check-not=llvm.intr.masked.gather

// CHECK: llvm.shufflevector
func.func @main(%x: tensor<100x70xf32>) -> (tensor<70x100xf32>, tensor<100x35xf32>) {
  %turned = vmesh.transpose %x dims = [1, 0] : (tensor<100x70xf32>) -> tensor<70x100xf32>
  %odd = vmesh.slice %x dim = 1 start = 1 step = 2 : (tensor<100x70xf32>) -> tensor<100x35xf32>
  return %turned, %odd : tensor<70x100xf32>, tensor<100x35xf32>
}
