// RUN: vmesh-opt %s --split-input-file --verify-diagnostics

func.func @undefined_mesh(%x: tensor<4xf32>) {
  // expected-error @below {{uses the mesh @grid, which the module does not define}}
  %y = comm.all_reduce sum %x on @grid[dp] : tensor<4xf32>
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @unknown_axis(%x: tensor<4xf32>) {
  // expected-error @below {{names the axes ["pp"], and needs some of ["dp", "tp"]}}
  %y = comm.all_reduce sum %x on @mesh[pp] : tensor<4xf32>
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @axes_out_of_order(%x: tensor<4xf32>) {
  // expected-error @below {{needs some of ["dp", "tp"], in that order}}
  %y = comm.all_reduce sum %x on @mesh[tp, dp] : tensor<4xf32>
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @dim_out_of_range(%x: tensor<4xf32>) {
  // expected-error @below {{names dim 1 of 'tensor<4xf32>'}}
  %y = comm.all_gather %x on @mesh[dp] dim = 1 : (tensor<4xf32>) -> tensor<8xf32>
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @uneven_blocks(%x: tensor<5xf32>) {
  // expected-error @below {{cannot cut dim 0 of 'tensor<5xf32>' into 2 equal blocks}}
  %y = comm.reduce_scatter sum %x on @mesh[dp] dim = 0 : (tensor<5xf32>) -> tensor<3xf32>
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @average_of_integers(%x: tensor<4xi32>) {
  // expected-error @below {{needs floats for 'avg'}}
  %y = comm.all_reduce avg %x on @mesh[dp] : tensor<4xi32>
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @wrong_result(%x: tensor<4xf32>) {
  // expected-error @below {{gives 'tensor<16xf32>' on 4 ranks, not 'tensor<8xf32>'}}
  %y = comm.all_gather %x on @mesh[dp, tp] dim = 0 : (tensor<4xf32>) -> tensor<8xf32>
  return
}
