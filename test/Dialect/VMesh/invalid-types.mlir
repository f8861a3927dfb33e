// RUN: vmesh-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{needs 1 to 32 axes, each with a name and a size}}
vmesh.mesh @mesh <>

// -----

// expected-error @below {{has two axes named "dp"}}
vmesh.mesh @mesh <dp = 2, dp = 2>

// -----

// expected-error @below {{gives axis "dp" the size 0; the least is 1}}
vmesh.mesh @mesh <dp = 0>

// -----

// expected-error @below {{has more than 65536 ranks}}
vmesh.mesh @mesh <dp = 256, tp = 257>

// -----

// expected-error @below {{expected shard(dim), replicate or partial(combiner)}}
func.func private @f(!vmesh.tensor<4xf32, @m, [split(0)]>)

// -----

// expected-error @below {{expected sum, avg, max, min or prod}}
func.func private @f(!vmesh.tensor<4xf32, @m, [partial(xor)]>)

// -----

// expected-error @below {{dims count from 0, and cannot be negative}}
func.func private @f(!vmesh.tensor<4xf32, @m, [shard(-1)]>)

// -----

// expected-error @below {{'shard(1)' names no dim of a tensor of rank 1}}
func.func private @f(!vmesh.tensor<4xf32, @m, [shard(1)]>)

// -----

// expected-error @below {{'shard(4294967296)' names no dim}}
func.func private @f(!vmesh.tensor<4xf32, @m, [shard(4294967296)]>)

// -----

// expected-error @below {{'partial(avg)' needs floats for 'avg'; convert with vmesh.cast}}
func.func private @f(!vmesh.tensor<4xi32, @m, [partial(avg)]>)

// -----

// expected-error @below {{has elements of type 'i7'; use i1, i8 to i64}}
func.func private @f(!vmesh.tensor<4xi7, @m, [replicate]>)

// -----

func.func @too_many_dims() {
  // expected-error @below {{has tensor rank 17, and the limit is 16}}
  %x = vmesh.full 0 : tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @too_many_elements() {
  // expected-error @below {{has more than 2^48 elements}}
  %x = vmesh.full 0 : tensor<4294967296x4294967296xf32>
  return
}

// -----

func.func @encoding() {
  // expected-error @below {{has an encoding}}
  %x = vmesh.full 0 : tensor<4xf32, "sparse">
  return
}

// -----

func.func @undefined_mesh() {
  // expected-error @below {{uses the mesh @mesh, which the module does not define}}
  // expected-note @below {{add a line such as 'vmesh.mesh @mesh <dp = 2>'}}
  %x = vmesh.full 0 : !vmesh.tensor<4xf32, @mesh, [shard(0)]>
  return
}

// -----

// expected-note @below {{give one placement for each of these axes}}
vmesh.mesh @mesh <dp = 2, tp = 2>

// expected-error @below {{with 1 placement(s), but @mesh has 2 axes}}
func.func private @too_few_placements(!vmesh.tensor<4xf32, @mesh, [shard(0)]>)

// -----

!a = !vmesh.tensor<4xf32, @a, [shard(0)]>
!b = !vmesh.tensor<4xf32, @b, [shard(0)]>

vmesh.mesh @a <dp = 2>
vmesh.mesh @b <dp = 2>

func.func @two_meshes(%x: !a, %y: !b) {
  // expected-error @below {{mixes the meshes @a and @b; put its tensors on one mesh}}
  %z = vmesh.add %x, %y : (!a, !b) -> tensor<4xf32>
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @redistribute_reshapes(%x: tensor<4xf32>) {
  // expected-error @below {{changes only placements, but turns 'tensor<4xf32>' into}}
  %y = vmesh.redistribute %x
      : (tensor<4xf32>) -> !vmesh.tensor<5xf32, @mesh, [shard(0), replicate]>
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

func.func @too_many_batch_dims(%x: tensor<4xf32>) {
  // expected-error @below {{needs a builtin result with at least 'batch_dims' dims}}
  %y = vmesh.constrain %x to @mesh [replicate, replicate] batch_dims = 2
      : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @model_without_dims(%x: tensor<4xf32>) {
  // expected-error @below {{needs an entry in 'dims' and in 'like_dims' for each model}}
  %y = vmesh.keep_batch %x dims = [] like(%x) like_dims = []
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

// expected-error @below {{knows only 'vmesh.donate', 'vmesh.implicit_replication' and}}
func.func private @f(tensor<4xf32> {vmesh.donated})

// -----

// expected-error @below {{knows only 'vmesh.global_type' there}}
func.func private @f() -> (tensor<4xf32> {vmesh.donate})

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>

// expected-error @below {{knows only 'vmesh.per_rank = @mesh', on a function}}
func.func private @f() attributes {vmesh.per_rank}

// -----

// expected-error @below {{uses the mesh @m, which the module does not define}}
func.func private @f() attributes {vmesh.per_rank = @m}

// -----

// expected-error @below {{to be a !vmesh.tensor on the mesh that 'vmesh.per_rank' names}}
func.func private @f(tensor<4xf32> {vmesh.global_type = f32})

// -----

!x = !vmesh.tensor<5xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <dp = 2>

// expected-error @below {{which is 'tensor<3xf32>'}}
func.func private @unpadded_shard(tensor<2xf32> {vmesh.global_type = !x})
    attributes {vmesh.per_rank = @mesh}

// -----

// The op is verified before its mesh is.
// expected-error @below {{uses the mesh @late}}
// expected-note @below {{add a line}}
%y = vmesh.full 0 : !vmesh.tensor<4xf32, @late, [shard(0)]>
vmesh.mesh @late <dp = 4294967297>

// -----

// expected-error @below {{donates argument #0 to result 1 : i64, but has 1 result(s)}}
func.func private @f(tensor<4xf32> {vmesh.donate = 1}) -> tensor<4xf32>
