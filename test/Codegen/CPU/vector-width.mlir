// RUN: vmesh-opt %s --vmesh-to-kernels --vmesh-plan-memory -o %t
// RUN: vmesh-opt %t --vmesh-generate-cpu=vector-bits=128 | FileCheck %s -DLANES=16
// RUN: vmesh-opt %t --vmesh-generate-cpu=vector-bits=256 | FileCheck %s -DLANES=32
// RUN: vmesh-opt %t --vmesh-generate-cpu=vector-bits=512 | FileCheck %s -DLANES=64

// A loop works on four registers at a time.
// CHECK: %[[X:.+]] = llvm.load {{.*}} -> vector<[[LANES]]xf32>
// CHECK: %[[Y:.+]] = arith.mulf %[[X]], %{{.+}} : vector<[[LANES]]xf32>
// CHECK: llvm.store %[[Y]]
func.func @main(%x: tensor<1024xf32>) -> tensor<1024xf32> {
  %y = vmesh.mul %x, %x : tensor<1024xf32>
  return %y : tensor<1024xf32>
}
