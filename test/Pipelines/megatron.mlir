// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s %{no-other-comm}

// A transformer block as Megatron-LM splits it: the batch on dp, the heads and the hidden units on
// tp. Attention and the MLP each end in one all-reduce, and nothing is gathered.
// CHECK-COUNT-2: comm.all_reduce sum {{.*}} on @mesh[tp] {{.*}} tensor<4x128x512xf32>

!batch = !vmesh.tensor<8x128x512xf32, @mesh, [shard(0), replicate]>
!qkv = !vmesh.tensor<512x512xf32, @mesh, [replicate, shard(1)]>
!out = !vmesh.tensor<512x512xf32, @mesh, [replicate, shard(0)]>
!up = !vmesh.tensor<512x2048xf32, @mesh, [replicate, shard(1)]>
!down = !vmesh.tensor<2048x512xf32, @mesh, [replicate, shard(0)]>
!tokens = tensor<128x512xf32>
!per_token = tensor<128xf32>
!heads = tensor<128x8x64xf32>
!scores = tensor<8x128x128xf32>
!per_query = tensor<8x128xf32>
!hidden = tensor<128x2048xf32>

vmesh.mesh @mesh <dp = 2, tp = 4>

func.func private @layer_norm(%x: !tokens) -> !tokens {
  %var, %mean = vmesh.var_mean %x dims = [1] correction = 0 : (!tokens) -> (!per_token, !per_token)
  %epsilon = vmesh.full 1.0e-5 : tensor<f32>
  %padded = vmesh.add %var, %epsilon : (!per_token, tensor<f32>) -> !per_token
  %scale = vmesh.rsqrt %padded : !per_token
  %means = vmesh.broadcast %mean dims = [0] : (!per_token) -> !tokens
  %scales = vmesh.broadcast %scale dims = [0] : (!per_token) -> !tokens
  %centred = vmesh.sub %x, %means : !tokens
  %y = vmesh.mul %centred, %scales : !tokens
  return %y : !tokens
}

func.func private @softmax(%x: !scores) -> !scores {
  %max = vmesh.reduce max %x dims = [2] : (!scores) -> !per_query
  %maxima = vmesh.broadcast %max dims = [0, 1] : (!per_query) -> !scores
  %shifted = vmesh.sub %x, %maxima : !scores
  %exp = vmesh.exp %shifted : !scores
  %sum = vmesh.reduce sum %exp dims = [2] : (!scores) -> !per_query
  %sums = vmesh.broadcast %sum dims = [0, 1] : (!per_query) -> !scores
  %y = vmesh.div %exp, %sums : !scores
  return %y : !scores
}

func.func private @project(%x: !tokens, %w: !qkv) -> !heads {
  %flat = vmesh.matmul %x, %w : (!tokens, !qkv) -> !tokens
  %heads = vmesh.reshape %flat : (!tokens) -> !heads
  return %heads : !heads
}

func.func @main(%batch: !batch, %wq: !qkv, %wk: !qkv, %wv: !qkv, %wo: !out, %up: !up, %down: !down)
    -> !batch {
  %result = vmesh.vmap (%batch) in_dims = [0] out_dims = [0] {
  ^bb0(%x: !tokens):
    %x_norm = func.call @layer_norm(%x) : (!tokens) -> !tokens
    %q = func.call @project(%x_norm, %wq) : (!tokens, !qkv) -> !heads
    %k = func.call @project(%x_norm, %wk) : (!tokens, !qkv) -> !heads
    %v = func.call @project(%x_norm, %wv) : (!tokens, !qkv) -> !heads
    %scores = vmesh.contract "shd,thd->hst" %q, %k : (!heads, !heads) -> !scores
    %weights = func.call @softmax(%scores) : (!scores) -> !scores
    %mixed = vmesh.contract "hst,thd->shd" %weights, %v : (!scores, !heads) -> !heads
    %joined = vmesh.reshape %mixed : (!heads) -> !tokens
    %attention = vmesh.matmul %joined, %wo : (!tokens, !out) -> !tokens
    %y = vmesh.add %x, %attention : !tokens

    %y_norm = func.call @layer_norm(%y) : (!tokens) -> !tokens
    %hidden = vmesh.matmul %y_norm, %up : (!tokens, !up) -> !hidden
    %active = vmesh.gelu %hidden : !hidden
    %mlp = vmesh.matmul %active, %down : (!hidden, !down) -> !tokens
    %z = vmesh.add %y, %mlp : !tokens
    vmesh.yield %z : !tokens
  } : (!batch) -> !batch
  return %result : !batch
}
