// RUN: vmesh-opt %s --vmesh-to-cuda=format=bitcode | FileCheck %s \
// RUN:   --implicit-check-not='llvm.call @vmesh_rt_{{cuda_read|seed}}'

vmesh.mesh @mesh <x = 4>

// CHECK: gpu.module @vmesh_kernels attributes {format = "bitcode"}
// CHECK: llvm.call @__nv_tanhf

// The host works out its peers, so it need not wait for the device.
// CHECK-LABEL: llvm.func @vmesh_entry_ring(
// CHECK: llvm.call @vmesh_rt_index_in_group
// CHECK: llvm.call @vmesh_rt_send
// CHECK: llvm.call @vmesh_rt_receive
func.func @ring(%x: tensor<8xf32>) -> tensor<8xf32> attributes {vmesh.per_rank = @mesh} {
  %rank = comm.rank @mesh[x] : tensor<i64>
  %one = vmesh.full 1 : tensor<i64>
  %peer = vmesh.xor %rank, %one : tensor<i64>
  comm.send %x to %peer : tensor<i64> on @mesh[x] tag = 0 : tensor<8xf32>
  %y = comm.recv from %peer : tensor<i64> on @mesh[x] tag = 0 : tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: llvm.func @vmesh_entry_counted_loop(
// CHECK: llvm.call @vmesh_rt_cuda_launch
func.func @counted_loop(%x: tensor<8xf32>) -> tensor<8xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %ten = arith.constant 10 : index
  %y = scf.for %i = %zero to %ten step %one iter_args(%a = %x) -> tensor<8xf32> {
    %b = vmesh.tanh %a : tensor<8xf32>
    scf.yield %b : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}

// CHECK-LABEL: llvm.func @vmesh_entry_seeded(
// CHECK: llvm.call @vmesh_rt_cuda_status
func.func @seeded() -> tensor<8xf32> {
  %key = vmesh.key stream = 0
  %y = vmesh.uniform %key low = 0.0 high = 1.0 : tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: llvm.func @vmesh_entry_branch_on_data(
// CHECK: llvm.call @vmesh_rt_cuda_read
func.func @branch_on_data(%c: tensor<i1>, %x: tensor<8xf32>) -> tensor<8xf32> {
  %holds = tensor.extract %c[] : tensor<i1>
  %y = scf.if %holds -> tensor<8xf32> {
    %b = vmesh.tanh %x : tensor<8xf32>
    scf.yield %b : tensor<8xf32>
  } else {
    scf.yield %x : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}
