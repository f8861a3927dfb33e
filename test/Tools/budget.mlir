// Each tool takes a budget. Eight results of 256 KiB would be kept for the way back.
// RUN: vmesh-run %s --explain | FileCheck %s --check-prefix=FREE
// RUN: vmesh-run %s --explain --memory 2.25MiB | FileCheck %s --check-prefix=TIGHT
// RUN: vmesh-opt %s --vmesh-to-spmd --vmesh-to-kernels | grep -c kernel.contract > %t.free
// RUN: vmesh-opt %s --vmesh-to-spmd --vmesh-to-kernels=memory=2.25MiB | grep -c kernel.contract > %t.tight
// RUN: not diff %t.free %t.tight
// RUN: rm -rf %t && mkdir %t && vmesh-compile %s --memory 2.25MiB -o %t/libtight.so

// RUN: not vmesh-run %s --explain --memory 1MB 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: not vmesh-opt %s --vmesh-to-spmd=memory=1MB 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: not vmesh-opt %s --vmesh-to-cpu=memory=1MB 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: not vmesh-compile %s --memory 1MB -o %t/libsmall.so 2>&1 | FileCheck %s --check-prefix=REFUSED

// RUN: not vmesh-run %s --explain --memory lots 2>&1 | FileCheck %s --check-prefix=BYTES
// RUN: not vmesh-run %s --explain --hardware h100,tp.latency=0 2>&1 | FileCheck %s --check-prefix=AXIS
// RUN: not vmesh-opt %s --vmesh-to-spmd=hardware=abacus 2>&1 | FileCheck %s --check-prefix=DEVICE

// FREE: Memory of a rank: {{2.[4-9]|3..}} MiB
// FREE-NOT: again
// TIGHT: Memory of a rank: {{1..|2.[0-2]}} MiB
// TIGHT: is done again to save memory

// REFUSED: budget.mlir:{{.*}} error: no plan fits in 976.6 KiB of memory on a rank; the least that would fit is {{[0-9]+}} bytes
// REFUSED: note: among the largest tensors: {{.*}} 1024x64xf32
// BYTES: error: memory must be a positive number of bytes under 2^62, such as 4096, or for a tool 1.5GiB or 80GB, but is 'lots'
// AXIS: error: the hardware has a link for the axis 'tp', but the mesh has ["dp"]
// DEVICE: error: the hardware has no 'abacus'; name one of a100, b200, cpu, h100, h200

!x = !vmesh.tensor<2048x64xf32, @mesh, [shard(0)]>
!w = !vmesh.tensor<64x64xf32, @mesh, [replicate]>
!t = tensor<2048x64xf32>

vmesh.mesh @mesh <dp = 2>

func.func @main(%x: !x, %w: !w) -> !t {
  %h0 = vmesh.matmul %x, %w : (!x, !w) -> !t
  %h1 = vmesh.matmul %h0, %w : (!t, !w) -> !t
  %h2 = vmesh.matmul %h1, %w : (!t, !w) -> !t
  %h3 = vmesh.matmul %h2, %w : (!t, !w) -> !t
  %h4 = vmesh.matmul %h3, %w : (!t, !w) -> !t
  %h5 = vmesh.matmul %h4, %w : (!t, !w) -> !t
  %h6 = vmesh.matmul %h5, %w : (!t, !w) -> !t
  %h7 = vmesh.matmul %h6, %w : (!t, !w) -> !t
  %g8 = vmesh.matmul %h7, %w : (!t, !w) -> !t
  %m7 = vmesh.mul %g8, %h7 : !t
  %g7 = vmesh.matmul %m7, %w : (!t, !w) -> !t
  %m6 = vmesh.mul %g7, %h6 : !t
  %g6 = vmesh.matmul %m6, %w : (!t, !w) -> !t
  %m5 = vmesh.mul %g6, %h5 : !t
  %g5 = vmesh.matmul %m5, %w : (!t, !w) -> !t
  %m4 = vmesh.mul %g5, %h4 : !t
  %g4 = vmesh.matmul %m4, %w : (!t, !w) -> !t
  %m3 = vmesh.mul %g4, %h3 : !t
  %g3 = vmesh.matmul %m3, %w : (!t, !w) -> !t
  %m2 = vmesh.mul %g3, %h2 : !t
  %g2 = vmesh.matmul %m2, %w : (!t, !w) -> !t
  %m1 = vmesh.mul %g2, %h1 : !t
  %g1 = vmesh.matmul %m1, %w : (!t, !w) -> !t
  %m0 = vmesh.mul %g1, %h0 : !t
  %g0 = vmesh.matmul %m0, %w : (!t, !w) -> !t
  return %g0 : !t
}
