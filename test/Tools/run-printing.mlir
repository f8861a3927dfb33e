// RUN: vmesh-run %s | FileCheck %s --match-full-lines
// RUN: vmesh-run %s --target reference | FileCheck %s --match-full-lines

// A module runs from any stage.
// RUN: vmesh-opt %s --vmesh-to-spmd | vmesh-run - | FileCheck %s --match-full-lines
// RUN: vmesh-opt %s --vmesh-to-cpu | vmesh-run - | FileCheck %s --match-full-lines

// CHECK:      result 0: 5xi64
// CHECK-NEXT: [0, 1, 2, 3, 4]
// CHECK-NEXT: result 1: 2x2xi1
// CHECK-NEXT: {{\[}}[true, false],
// CHECK-NEXT:  [false, true]]
// CHECK-NEXT: result 2: f32
// CHECK-NEXT: 0.1
// CHECK-NEXT: result 3: 5000xi64
// CHECK-NEXT: [0, 1, 2, ..., 4997, 4998, 4999]

!split = !vmesh.tensor<5xi64, @mesh, [shard(0)]>

vmesh.mesh @mesh <dp = 4>

func.func @main() -> (!split, tensor<2x2xi1>, tensor<f32>, tensor<5000xi64>) {
  %split = vmesh.arange : !split
  %eye = vmesh.eye : tensor<2x2xi1>
  %scalar = vmesh.full 0.1 : tensor<f32>
  %long = vmesh.arange : tensor<5000xi64>
  return %split, %eye, %scalar, %long : !split, tensor<2x2xi1>, tensor<f32>, tensor<5000xi64>
}
