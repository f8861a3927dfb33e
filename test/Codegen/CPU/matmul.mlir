// RUN: vmesh-opt %s --vmesh-to-kernels --vmesh-plan-memory -o %t
// RUN: vmesh-opt %t --vmesh-generate-cpu='vector-bits=128 vector-registers=32' \
// RUN:   | FileCheck %s -DLANES=4 -DSUMS=24
// RUN: vmesh-opt %t --vmesh-generate-cpu='vector-bits=256 vector-registers=16' \
// RUN:   | FileCheck %s -DLANES=8 -DSUMS=12
// RUN: vmesh-opt %t --vmesh-generate-cpu='vector-bits=512 vector-registers=32' \
// RUN:   | FileCheck %s -DLANES=16 -DSUMS=24

// The depth loop carries six rows of the result, as wide as the registers allow, and each
// register on its own.
// CHECK: :[[SUMS]] = scf.for
// CHECK-COUNT-12: vector.fma {{.*}} : vector<[[LANES]]xf32>
func.func @main(%x: tensor<192x192xf32>) -> tensor<192x192xf32> {
  %y = vmesh.matmul %x, %x : (tensor<192x192xf32>, tensor<192x192xf32>) -> tensor<192x192xf32>
  return %y : tensor<192x192xf32>
}
