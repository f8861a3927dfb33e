// RUN: vmesh-opt %s --vmesh-to-cpu | FileCheck %s --implicit-check-not='llvm.func internal'

// The first two kernels are one function. The third differs only in a constant.
// CHECK-COUNT-2: llvm.func internal
!x = tensor<64xf32>
func.func @main(%x: !x, %y: !x) -> (!x, !x, !x) {
  %two = vmesh.full 2.0 : !x
  %three = vmesh.full 3.0 : !x
  %a = vmesh.mul %x, %two : !x
  %b = vmesh.mul %y, %two : !x
  %c = vmesh.mul %y, %three : !x
  return %a, %b, %c : !x, !x, !x
}
