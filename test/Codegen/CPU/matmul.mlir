// RUN: vmesh-opt %s --vmesh-to-kernels --vmesh-plan-memory -o %t
// RUN: vmesh-opt %t --vmesh-generate-cpu='vector-bits=128 vector-registers=32' \
// RUN:   | FileCheck %s -DCOLUMNS=16
// RUN: vmesh-opt %t --vmesh-generate-cpu='vector-bits=256 vector-registers=16' \
// RUN:   | FileCheck %s -DCOLUMNS=16
// RUN: vmesh-opt %t --vmesh-generate-cpu='vector-bits=512 vector-registers=32' \
// RUN:   | FileCheck %s -DCOLUMNS=64

// The depth loop carries six rows of the result, as wide as the registers allow.
// CHECK: :6 = scf.for
// CHECK-COUNT-6: vector.fma {{.*}} : vector<[[COLUMNS]]xf32>
func.func @main(%x: tensor<192x192xf32>) -> tensor<192x192xf32> {
  %y = vmesh.matmul %x, %x : (tensor<192x192xf32>, tensor<192x192xf32>) -> tensor<192x192xf32>
  return %y : tensor<192x192xf32>
}
