// The pipeline is its passes, and the text between any two of them holds all that the next needs.
// RUN: vmesh-opt %s --vmesh-to-spmd -o %t.spmd
// RUN: vmesh-opt %s --vmesh-eliminate-vmap | vmesh-opt --vmesh-propagate-sharding \
// RUN:   | vmesh-opt --vmesh-partition | diff - %t.spmd

// It leaves a program that is already one rank's alone.
// RUN: vmesh-opt %t.spmd --vmesh-to-spmd | diff - %t.spmd

// RUN: vmesh-opt %s --vmesh-to-cpu | FileCheck %s \
// RUN:   --implicit-check-not='{{ (arith|builtin|cf|comm|func|kernel|math|memref|scf|vector|vmesh)\.[a-z_]+ %}}'

// CHECK: llvm.func @vmesh_entry_main(
// CHECK: llvm.call @vmesh_rt_launch(
// CHECK: llvm.call @vmesh_rt_collective(

!x = !vmesh.tensor<5x7xf32, @mesh, [shard(0), shard(1)]>
!sums = !vmesh.tensor<5xf32, @mesh, [shard(0), replicate]>

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @main(%x: !x) -> !sums {
  %sums = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%row: tensor<7xf32>):
    %exp = vmesh.exp %row : tensor<7xf32>
    %sum = vmesh.reduce sum %exp dims = [0] : (tensor<7xf32>) -> tensor<f32>
    vmesh.yield %sum : tensor<f32>
  } : (!x) -> !sums
  return %sums : !sums
}
