// The region moves each example across dp, the batch's own axis, and back. A rank that left the loop
// when its own examples were done would leave the others waiting.
// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s --check-prefix=SPMD
// RUN: vmesh-run %s | FileCheck %s
// RUN: vmesh-run %s --target reference | FileCheck %s

// SPMD: vmesh.while
// SPMD: comm.all_to_all {{.*}} on @mesh[dp]
// SPMD: comm.all_reduce max {{.*}} on @mesh[dp] {{.*}}must agree on when it ends

// Example i doubles a row of ones i times.
// CHECK: [4, 8, 16, 32, 64]

!counts = !vmesh.tensor<5xi64, @mesh, [shard(0)]>
!row = !vmesh.tensor<4xi64, @mesh, [shard(0)]>

vmesh.mesh @mesh <dp = 4>

func.func @main() -> tensor<5xi64> {
  %counts = vmesh.arange : !counts
  %totals = vmesh.vmap (%counts) in_dims = [0] out_dims = [0] {
  ^bb0(%count: tensor<i64>):
    %zero = vmesh.full 0 : tensor<i64>
    %one = vmesh.full 1 : tensor<i64>
    %ones = vmesh.full 1 {implicit_replication} : tensor<4xi64>
    %go = vmesh.compare gt %count, %zero : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %done:3 = vmesh.while (%go, %count, %ones) {
    ^bb0(%again: tensor<i1>, %left: tensor<i64>, %value: tensor<4xi64>):
      %doubled = vmesh.add %value, %value : tensor<4xi64>
      %moved = vmesh.redistribute %doubled : (tensor<4xi64>) -> !row
      %back = vmesh.redistribute %moved : (!row) -> !vmesh.tensor<4xi64, @mesh, [replicate]>
      %fewer = vmesh.sub %left, %one : tensor<i64>
      %more = vmesh.compare gt %fewer, %zero : (tensor<i64>, tensor<i64>) -> tensor<i1>
      vmesh.yield %more, %fewer, %back : tensor<i1>, tensor<i64>, !vmesh.tensor<4xi64, @mesh, [replicate]>
    } : (tensor<i1>, tensor<i64>, tensor<4xi64>) -> (tensor<i1>, tensor<i64>, tensor<4xi64>)
    %total = vmesh.reduce sum %done#2 dims = [0] : (tensor<4xi64>) -> tensor<i64>
    vmesh.yield %total : tensor<i64>
  } : (!counts) -> tensor<5xi64>
  return %totals : tensor<5xi64>
}
