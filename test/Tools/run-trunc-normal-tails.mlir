// RUN: vmesh-run %s | FileCheck %s
// RUN: vmesh-run %s --target reference | FileCheck %s
// RUN: sed 's/low = 6/low = 9/' %s | not vmesh-run - 2>&1 | FileCheck %s --check-prefix=FAR

// FAR: error: 'vmesh.trunc_normal' op needs a range that comes within 6 std of the mean

// The mean of a normal beyond 6 is 6.158. In f32, erf(6 / sqrt(2)) rounds to 1.
// CHECK: result 0
// CHECK-NEXT: {{^}}6.1{{[56]}}
func.func @main() -> tensor<f32> {
  %key = vmesh.key stream = 0
  %x = vmesh.trunc_normal %key low = 6 high = inf : tensor<20000xf32>
  %mean = vmesh.reduce avg %x dims = [0] : (tensor<20000xf32>) -> tensor<f32>
  return %mean : tensor<f32>
}
