// RUN: vmesh-opt %s --vmesh-to-kernels --split-input-file --verify-diagnostics

vmesh.mesh @mesh <dp = 2, tp = 2>

// expected-error @below {{works on global tensors; run --vmesh-to-spmd first}}
func.func @global(%x: !vmesh.tensor<4xf32, @mesh, [shard(0), replicate]>) { return }

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @foreign_op() attributes {vmesh.per_rank = @mesh} {
  // expected-error @below {{has no kernel}}
  %buffer = memref.alloc() : memref<4xf32>
  return
}

// -----

vmesh.mesh @a <dp = 2>
vmesh.mesh @b <dp = 2>

func.func @another_mesh(%x: tensor<4xf32>) attributes {vmesh.per_rank = @a} {
  // expected-error @below {{uses @b, which is not its function's mesh}}
  %y = comm.all_reduce sum %x on @b[dp] : tensor<4xf32>
  return
}

// -----

vmesh.mesh @mesh <dp = 2>

// expected-error @below {{has several blocks, and vmesh compiles only one}}
func.func @blocks() attributes {vmesh.per_rank = @mesh} {
  cf.br ^next
^next:
  return
}
