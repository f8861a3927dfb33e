// RUN: vmesh-opt %s --vmesh-to-kernels --vmesh-tile-kernels --vmesh-plan-memory | FileCheck %s

!q = tensor<32x256x16xf32>
!scores = tensor<32x256x256xf32>

// A tile is two heads, whose scores are never anywhere but in the thread's scratch memory.
// CHECK: func.func @main
// CHECK-SAME: arena_bytes = 0
// CHECK: kernel.tiles 16
// CHECK: kernel.scratch : memref<524288xi8>
// CHECK: kernel.contract
// CHECK: math.tanh
// CHECK: sizes = array<i64: 2, 256, 256, 16>
// CHECK: kernel.contract
// CHECK: sizes = array<i64: 2, 256, 16, 256>}
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @main(%q: !q, %k: !q, %v: !q) -> !q {
  %scores = vmesh.contract "hid,hjd->hij" %q, %k : (!q, !q) -> !scores
  %weights = vmesh.tanh %scores : !scores
  %out = vmesh.matmul %weights, %v : (!scores, !q) -> !q
  return %out : !q
}
