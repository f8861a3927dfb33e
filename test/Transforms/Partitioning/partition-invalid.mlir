// RUN: vmesh-opt %s --vmesh-partition --split-input-file --verify-diagnostics

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @unplaced(%x: !vmesh.tensor<4xf32, @mesh, [shard(0), replicate]>) {
  // expected-error @below {{has a tensor with no placement; run --vmesh-propagate-sharding first}}
  %y = vmesh.full 0 : tensor<4xf32>
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @composite() {
  // expected-error @below {{is not a core op; run --vmesh-propagate-sharding first}}
  %x = vmesh.eye : !vmesh.tensor<4x4xf32, @mesh, [shard(0), replicate]>
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @nonlinear_op_on_parts(%x: !vmesh.tensor<4xf32, @mesh, [partial(sum), replicate]>) {
  // expected-error @below {{cannot run on its placements as they are}}
  %y = vmesh.exp %x : !vmesh.tensor<4xf32, @mesh, [partial(sum), replicate]>
  return
}

// -----

vmesh.mesh @mesh <dp = 2>

// expected-error @below {{has not been checked; run --vmesh-propagate-sharding first}}
func.func @blocks(%x: !vmesh.tensor<4xf32, @mesh, [shard(0)]>) {
  cf.br ^next
^next:
  return
}
