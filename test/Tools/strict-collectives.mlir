// RUN: vmesh-opt %s --vmesh-to-spmd=strict-collectives --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

!x = !vmesh.tensor<8xf32, @mesh, [shard(0)]>
!sum = !vmesh.tensor<f32, @mesh, [replicate]>
vmesh.mesh @mesh <dp = 2>

// CHECK-LABEL: func.func @asked_for(
// CHECK: comm.all_reduce
func.func @asked_for(%x: !x) -> tensor<f32> {
  %sum = vmesh.reduce sum %x dims = [0] : (!x) -> !sum
  %y = vmesh.exp %sum : (!sum) -> tensor<f32>
  return %y : tensor<f32>
}

// -----

!x = !vmesh.tensor<8xf32, @mesh, [shard(0)]>
vmesh.mesh @mesh <dp = 2>

func.func @not_asked_for(%x: !x) -> tensor<f32> {
  // expected-note @below {{give this value the placement it needs}}
  %sum = vmesh.reduce sum %x dims = [0] : (!x) -> tensor<f32>
  // expected-error @below {{does not ask for this all_reduce on ["dp"]: operand #0 of 'vmesh.exp' needs it}}
  %y = vmesh.exp %sum : tensor<f32>
  return %y : tensor<f32>
}
