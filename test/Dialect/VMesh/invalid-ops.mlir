// RUN: vmesh-opt %s --split-input-file --verify-diagnostics

func.func @too_few_types(%x: tensor<4xf32>) {
  // expected-error @below {{expected 2 operand type(s) and one result type}}
  %y = vmesh.add %x, %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @no_broadcast(%x: tensor<4xf32>, %y: tensor<5xf32>) {
  // expected-error @below {{needs equal sizes, but dim 0 of operand #0 is 4 and dim 0 of operand #1 is 5}}
  %z = vmesh.add %x, %y : (tensor<4xf32>, tensor<5xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @exp_of_integers(%x: tensor<4xi32>) {
  // expected-error @below {{must be a tensor of floats}}
  %y = vmesh.exp %x : tensor<4xi32>
  return
}

// -----

func.func @dim_out_of_range(%x: tensor<4xf32>) {
  // expected-error @below {{has 1 in 'dims', which is not a dim of a tensor of rank 1}}
  %y = vmesh.reduce sum %x dims = [1] : (tensor<4xf32>) -> tensor<f32>
  return
}

// -----

func.func @repeated_dim(%x: tensor<4x4xf32>) {
  // expected-error @below {{has 0 twice in 'dims'}}
  %y = vmesh.transpose %x dims = [0, 0] : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @average_of_integers(%x: tensor<4xi32>) {
  // expected-error @below {{needs floats for 'avg'; convert with vmesh.cast}}
  %y = vmesh.reduce avg %x dims = [0] : (tensor<4xi32>) -> tensor<i32>
  return
}

// -----

func.func @missing_dim(%x: tensor<4xf32>) {
  // expected-error @below {{needs an entry in 'dims' for each of the input's 1 dims}}
  %y = vmesh.broadcast %x dims = [] : (tensor<4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @reshape_grows(%x: tensor<4xf32>) {
  // expected-error @below {{turns 4 elements into 6}}
  %y = vmesh.reshape %x : (tensor<4xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @slice_too_long(%x: tensor<4xf32>, %i: tensor<i64>) {
  // expected-error @below {{takes 5 elements from a dim of size 4}}
  %y = vmesh.dynamic_slice %x, %i dim = 0 : (tensor<4xf32>, tensor<i64>) -> tensor<5xf32>
  return
}

// -----

func.func @no_arrow(%x: tensor<4xf32>) {
  // expected-error @below {{needs an equation such as "ik,kj->ij"}}
  %y = vmesh.contract "k,k" %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
  return
}

// -----

func.func @lone_letter(%x: tensor<4xf32>) {
  // expected-error @below {{needs 'k' in at least two tensors, and once in each}}
  %y = vmesh.contract "i,k->i" %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @matmul_of_scalars(%x: tensor<f32>) {
  // expected-error @below {{needs operands with at least one dim; scale with vmesh.mul}}
  %y = vmesh.matmul %x, %x : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @matmul_depth(%x: tensor<3x4xf32>) {
  // expected-error @below {{needs equal sizes, but dim 1 of operand #0 is 4 and dim 0 of operand #1 is 3}}
  %y = vmesh.matmul %x, %x : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x4xf32>
  return
}

// -----

func.func @short_table_dims(%x: tensor<9x4xf32>, %i: tensor<2xi64>) {
  // expected-error @below {{needs an entry in 'table_dims' for each dim of the table}}
  %y = vmesh.gather %x[%i] table_dims = [none] index_dims = [0]
      : (tensor<9x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
  return
}

// -----

func.func @missing_coordinate(%x: tensor<9x4xf32>, %i: tensor<2xi64>) {
  // expected-error @below {{needs at least one 'none' in 'table_dims', and a coordinate tensor for each}}
  %y = vmesh.gather %x[%i] table_dims = [none, none] index_dims = [0]
      : (tensor<9x4xf32>, tensor<2xi64>) -> tensor<2xf32>
  return
}

// -----

func.func @unnamed_dim(%x: tensor<9xf32>, %i: tensor<2xi64>) {
  // expected-error @below {{names dim 1 of 'tensor<2x4xf32>' in neither 'table_dims' nor 'index_dims'}}
  %y = vmesh.gather %x[%i] table_dims = [none] index_dims = [0]
      : (tensor<9xf32>, tensor<2xi64>) -> tensor<2x4xf32>
  return
}

// -----

func.func @scatter_average(%x: tensor<2xf32>, %i: tensor<2xi64>) {
  // expected-error @below {{cannot combine by 'avg'; scatter a sum and a count, and divide}}
  %y = vmesh.scatter avg %x into %x[%i] table_dims = [none] index_dims = [0]
      : (tensor<2xf32>, tensor<2xf32>, tensor<2xi64>) -> tensor<2xf32>
  return
}

// -----

func.func @flat_table(%x: tensor<9xf32>, %i: tensor<2xi64>) {
  // expected-error @below {{needs a table of tensor rank 2}}
  %y = vmesh.embedding %x, %i : (tensor<9xf32>, tensor<2xi64>) -> tensor<2xf32>
  return
}

// -----

func.func @wrong_classes(%i: tensor<2xi64>) {
  // expected-error @below {{has 7 classes, but the result's last dim is 8}}
  %y = vmesh.one_hot %i classes = 7 : (tensor<2xi64>) -> tensor<2x8xi64>
  return
}

// -----

func.func @more_sources_than_indices(%x: tensor<9xf32>, %i: tensor<2xi64>) {
  // expected-error @below {{needs equal sizes, but dim 0 of operand #1 is 2 and dim 0 of operand #2 is 9}}
  %y = vmesh.index_add %x, %i, %x dim = 0
      : (tensor<9xf32>, tensor<2xi64>, tensor<9xf32>) -> tensor<9xf32>
  return
}

// -----

func.func @scalar_witness(%ok: tensor<2xi1>, %i: tensor<i64>) {
  // expected-error @below {{needs a witness of tensor rank 1}}
  vmesh.check %ok, %i "wrong" : tensor<2xi1>, tensor<i64>
  return
}

// -----

func.func @assign(%x: tensor<4xf32>) {
  // expected-error @below {{whose value is non-negative}}
  %y = vmesh.assign %x to -1 : tensor<4xf32>
  return
}
