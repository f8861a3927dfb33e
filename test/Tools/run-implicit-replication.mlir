// RUN: not vmesh-run %s 2>&1 | FileCheck %s --check-prefix=ERROR
// RUN: not vmesh-run %s --target reference 2>&1 | FileCheck %s --check-prefix=ERROR
// RUN: vmesh-run %s --implicit-replication | FileCheck %s

// ERROR: error: 'vmesh.add' op mixes a sharded value
// CHECK: [0, 2, 4]

!x = !vmesh.tensor<3xi64, @mesh, [shard(0)]>

vmesh.mesh @mesh <dp = 2>

func.func @main() -> !x {
  %placed = vmesh.arange : !x
  %unplaced = vmesh.arange : tensor<3xi64>
  %sum = vmesh.add %placed, %unplaced : (!x, tensor<3xi64>) -> !x
  return %sum : !x
}
