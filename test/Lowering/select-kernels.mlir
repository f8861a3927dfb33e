// RUN: vmesh-opt %s --vmesh-to-kernels | FileCheck %s
// RUN: vmesh-opt %s --vmesh-to-kernels=kernels=never | FileCheck %s --check-prefix=PLAIN \
// RUN:   --implicit-check-not='kernel.{{attention|contract|matmul}}'
// RUN: not vmesh-opt %s --vmesh-select-kernels=kernels=some 2>&1 | FileCheck %s --check-prefix=BAD

// BAD: error: 'kernels' is auto, always or never, not 'some'

!q = tensor<256x16xf32>
!rows = tensor<256xf32>

// CHECK-LABEL: func.func @attention_has_no_scores
// CHECK-NOT: memref<65536xf32>
// CHECK: kernel.attention
// CHECK-NOT: memref<65536xf32>
// PLAIN: memref<65536xf32>
func.func @attention_has_no_scores(%q: !q) -> !q {
  %y:3 = vmesh.attention %q, %q, %q causal : (!q, !q, !q) -> (!q, !rows, !rows)
  return %y#0 : !q
}

// CHECK-LABEL: func.func @convolution_reads_its_windows_in_place
// CHECK-NEXT: kernel.contract
// CHECK-NOT: memref.alloc
func.func @convolution_reads_its_windows_in_place(%x: tensor<16x34x34xf32>, %w: tensor<32x16x3x3xf32>)
    -> tensor<32x32x32xf32> {
  %y = vmesh.convolution "c,oc->o" %x, %w
      : (tensor<16x34x34xf32>, tensor<32x16x3x3xf32>) -> tensor<32x32x32xf32>
  return %y : tensor<32x32x32xf32>
}

// The operands are widened as they are packed, and the sums are finished as they are stored.
// CHECK-LABEL: func.func @a_product_takes_in_its_neighbours
// CHECK-NEXT: kernel.contract lhs(%{{.+}} : memref<4096xbf16>)
// CHECK: math.tanh
// CHECK-NOT: kernel.loops
func.func @a_product_takes_in_its_neighbours(%x: tensor<64x64xbf16>) -> tensor<64x64xbf16> {
  %y = vmesh.matmul %x, %x : (tensor<64x64xbf16>, tensor<64x64xbf16>) -> tensor<64x64xbf16>
  %z = vmesh.tanh %y : tensor<64x64xbf16>
  return %z : tensor<64x64xbf16>
}

// CHECK-LABEL: func.func @gram_matrix_is_half_the_work
// CHECK: kernel.contract
// CHECK: in_bf16{{.*}} upper
func.func @gram_matrix_is_half_the_work(%x: tensor<64x512xbf16>) -> tensor<64x64xbf16> {
  %y = vmesh.contract "ik,jk->ij" %x, %x : (tensor<64x512xbf16>, tensor<64x512xbf16>) -> tensor<64x64xbf16>
  return %y : tensor<64x64xbf16>
}
