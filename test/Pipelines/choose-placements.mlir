// RUN: vmesh-opt %s --split-input-file --verify-diagnostics --vmesh-to-spmd | FileCheck %s %{no-other-comm}

// The weights are far larger than the tokens, so the hidden units are split, as Megatron-LM does.
// The weight that is written comes back as it went in.
// CHECK-LABEL: func.func @main
// CHECK-SAME: !vmesh.tensor<16x512xf32, @mesh, [replicate]>
// CHECK-SAME: !vmesh.tensor<512x4096xf32, @mesh, [shard(1)]>
// CHECK-SAME: !vmesh.tensor<4096x512xf32, @mesh, [shard(0)]>
// CHECK-SAME: -> ({{.*}}!vmesh.tensor<4096x512xf32, @mesh, [shard(0)]>
// CHECK: comm.all_reduce sum {{.*}} tensor<16x512xf32>

!y = !vmesh.tensor<16x512xf32, @mesh, [replicate]>

vmesh.mesh @mesh <tp = 4>

func.func @main(%x: tensor<16x512xf32> {vmesh.choose_placements = @mesh},
                %up: tensor<512x4096xf32> {vmesh.choose_placements = @mesh},
                %down: tensor<4096x512xf32> {vmesh.choose_placements = @mesh, vmesh.donate = 1})
    -> (!y, tensor<4096x512xf32>) {
  %h = vmesh.matmul %x, %up : (tensor<16x512xf32>, tensor<512x4096xf32>) -> tensor<16x4096xf32>
  %a = vmesh.tanh %h : tensor<16x4096xf32>
  %y = vmesh.matmul %a, %down : (tensor<16x4096xf32>, tensor<4096x512xf32>) -> !y
  %new = vmesh.neg %down : tensor<4096x512xf32>
  return %y, %new : !y, tensor<4096x512xf32>
}

// -----

vmesh.mesh @mesh <tp = 4>

// expected-error @below {{leaves the placements of argument #0 to the compiler, but its type has some}}
func.func @placed(%x: !vmesh.tensor<8xf32, @mesh, [shard(0)]> {vmesh.choose_placements = @mesh}) {
  return
}

// -----

// expected-error @below {{uses the mesh @absent, which the module does not define}}
func.func @no_mesh(%x: tensor<8xf32> {vmesh.choose_placements = @absent}) {
  return
}
