// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s %{no-other-comm}
// RUN: vmesh-run %s --entry independent | FileCheck %s --check-prefix=VALUES

!x = !vmesh.tensor<2x5xi64, @mesh, [shard(1)]>
!rows = !vmesh.tensor<2xi64, @mesh, [replicate]>
!total = !vmesh.tensor<i64, @mesh, [replicate]>
!parts = !vmesh.tensor<8192xf32, @mesh, [partial(sum)]>
!large = !vmesh.tensor<8192xf32, @mesh, [replicate]>

vmesh.mesh @mesh <dp = 4>

// The first sum is used before the second is made, and its user waits.
// CHECK-LABEL: func.func @independent(
// CHECK: comm.all_reduce sum {{.*}} : tensor<3xi64>
// VALUES: [100, 1225]
// VALUES: 285
func.func @independent() -> (tensor<2xi64>, !total) {
  %flat = vmesh.arange : tensor<10xi64>
  %x = vmesh.reshape %flat : (tensor<10xi64>) -> !x
  %rows = vmesh.reduce sum %x dims = [1] : (!x) -> !rows
  %squared = vmesh.mul %rows, %rows : (!rows, !rows) -> tensor<2xi64>
  %squares = vmesh.mul %x, %x : !x
  %total = vmesh.reduce sum %squares dims = [0, 1] : (!x) -> !total
  return %squared, %total : tensor<2xi64>, !total
}

// CHECK-LABEL: func.func @dependent(
// CHECK-COUNT-2: comm.all_reduce sum {{.*}} : tensor<i64>
func.func @dependent(%x: !x) -> !total {
  %first = vmesh.reduce sum %x dims = [0, 1] : (!x) -> !total
  %capped = vmesh.min %x, %first : (!x, !total) -> !x
  %second = vmesh.reduce sum %capped dims = [0, 1] : (!x) -> !total
  return %second : !total
}

// CHECK-LABEL: func.func @large(
// CHECK-COUNT-2: comm.all_reduce sum {{.*}} : tensor<8192xf32>
func.func @large(%a: !parts, %b: !parts) -> (!large, !large) {
  %c = vmesh.redistribute %a : (!parts) -> !large
  %d = vmesh.redistribute %b : (!parts) -> !large
  return %c, %d : !large, !large
}
