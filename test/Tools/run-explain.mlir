// A plan can be read without any input.
// RUN: vmesh-run %s --explain --fallback=ignore | FileCheck %s
// RUN: not vmesh-run %s --fallback=error 2>&1 | FileCheck %s --check-prefix=FALLBACK
// RUN: not vmesh-run %s --explain --target reference 2>&1 | FileCheck %s --check-prefix=REFERENCE
// RUN: vmesh-opt %s --vmesh-to-cpu=fallback=ignore | not vmesh-run - --explain 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LATE

// FALLBACK: error: vmap cannot batch @box
// REFERENCE: error: the reference runs the global program, with no ranks to explain
// LATE: error: --explain needs the module from before --vmesh-to-kernels

// CHECK:      @main runs on 4 rank(s): dp = 4
// CHECK-NEXT: Argument 0: 5xf32, [shard(0)]
// CHECK-NEXT:   rank 0 holds [0:2]
// CHECK-NEXT:   rank 1 holds [2:4]
// CHECK-NEXT:   rank 2 holds [4:5]
// CHECK-NEXT:   rank 3 holds nothing
// CHECK-NEXT: Result 0: 5xf32, [replicate]

!split = !vmesh.tensor<5xf32, @mesh, [shard(0)]>
!whole = !vmesh.tensor<5xf32, @mesh, [replicate]>

vmesh.mesh @mesh <dp = 4>

func.func private @box(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

func.func @main(%x: !split) -> !whole {
  // CHECK:      Collectives: 1
  // CHECK-NEXT:   run-explain.mlir:[[# @LINE + 9]]:{{[0-9]+}}: all_gather on [dp] of 2xf32
  // CHECK-NEXT: Fallbacks: 1
  // CHECK-NEXT:   run-explain.mlir:[[# @LINE + 4]]:{{[0-9]+}}: @box runs for each example, up to 2 times on a rank
  // CHECK-NEXT: Memory of a rank:
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%a: tensor<f32>):
    %b = vmesh.custom_call @box(%a) : (tensor<f32>) -> tensor<f32>
    vmesh.yield %b : tensor<f32>
  } : (!split) -> !split
  %whole = vmesh.redistribute %y : (!split) -> !whole
  return %whole : !whole
}
