// RUN: vmesh-run %s | FileCheck %s

// LLVM would broadcast a bf16 through f32, and narrow it with a library call that nothing defines.

// CHECK: result 0: 16x16xbf16
// CHECK-NEXT: {{\[\[}}3{{[.0]*}}, 3
func.func @main() -> tensor<16x16xbf16> {
  %x = vmesh.arange start = 1 : tensor<2xbf16>
  %sum = vmesh.reduce sum %x dims = [0] : (tensor<2xbf16>) -> tensor<bf16>
  %y = vmesh.broadcast %sum dims = [] : (tensor<bf16>) -> tensor<16x16xbf16>
  return %y : tensor<16x16xbf16>
}
