// Attention over a sequence that is split on tp. Each rank keeps its queries, while the keys and
// values go round the ring, so no rank ever holds the whole sequence or all of its scores.
!x = !vmesh.tensor<6x12x16xf32, @mesh, [shard(0), shard(1)]>
!sequence = tensor<12x16xf32>
!block = tensor<4x16xf32>
!scores = tensor<4x4xf32>
!column = tensor<4x1xf32>

vmesh.mesh @mesh <dp = 2, tp = 3>

// The online softmax. For each query, `peak` is the greatest score so far, `total` the sum of
// exp(score - peak), and `mix` the sum of the values with those weights.
func.func private @attend(%q: !block, %k: !block, %v: !block, %peak: !column, %total: !column, %mix: !block)
    -> (!column, !column, !block) {
  %scale = vmesh.full 0.25 : tensor<f32>
  %products = vmesh.contract "id,jd->ij" %q, %k : (!block, !block) -> !scores
  %scores = vmesh.mul %products, %scale : (!scores, tensor<f32>) -> !scores
  %greatest = vmesh.reduce max %scores dims = [1] : (!scores) -> tensor<4xf32>
  %block_peak = vmesh.reshape %greatest : (tensor<4xf32>) -> !column
  %new_peak = vmesh.max %peak, %block_peak : !column

  %shifted = vmesh.sub %scores, %new_peak : (!scores, !column) -> !scores
  %weights = vmesh.exp %shifted : !scores
  %sum = vmesh.reduce sum %weights dims = [1] : (!scores) -> tensor<4xf32>
  %block_total = vmesh.reshape %sum : (tensor<4xf32>) -> !column
  %block_mix = vmesh.matmul %weights, %v : (!scores, !block) -> !block

  %drop = vmesh.sub %peak, %new_peak : !column
  %decay = vmesh.exp %drop : !column
  %old_total = vmesh.mul %total, %decay : !column
  %old_mix = vmesh.mul %mix, %decay : (!block, !column) -> !block
  %new_total = vmesh.add %old_total, %block_total : !column
  %new_mix = vmesh.add %old_mix, %block_mix : !block
  return %new_peak, %new_total, %new_mix : !column, !column, !block
}

func.func @main(%queries: !x, %keys: !x, %values: !x) -> !x {
  %out = vmesh.vmap (%queries, %keys, %values) in_dims = [0, 0, 0] out_dims = [0] {
  ^bb0(%all_q: !sequence, %all_k: !sequence, %all_v: !sequence):
    %attended = vmesh.local_map (%all_q, %all_k, %all_v) on @mesh[tp]
        in_placements = [[shard(0)], [shard(0)], [shard(0)]] out_placements = [[shard(0)]] {
    ^bb0(%q: !block, %my_k: !block, %my_v: !block):
      %no_peak = vmesh.full -inf {implicit_replication} : !column
      %no_total = vmesh.full 0.0 {implicit_replication} : !column
      %no_mix = vmesh.full 0.0 {implicit_replication} : !block
      %own:3 = func.call @attend(%q, %my_k, %my_v, %no_peak, %no_total, %no_mix)
          : (!block, !block, !block, !column, !column, !block) -> (!column, !column, !block)

      %one = arith.constant 1 : index
      %size = comm.size @mesh[tp]
      %last:5 = scf.for %step = %one to %size step %one
          iter_args(%k = %my_k, %v = %my_v, %peak = %own#0, %total = %own#1, %mix = %own#2)
          -> (!block, !block, !column, !column, !block) {
        %next_k = comm.permute %k on @mesh[tp] shift = 1 : !block
        %next_v = comm.permute %v on @mesh[tp] shift = 1 : !block
        %next:3 = func.call @attend(%q, %next_k, %next_v, %peak, %total, %mix)
            : (!block, !block, !block, !column, !column, !block) -> (!column, !column, !block)
        scf.yield %next_k, %next_v, %next#0, %next#1, %next#2 : !block, !block, !column, !column, !block
      }
      %mine = vmesh.div %last#4, %last#3 : (!block, !column) -> !block
      vmesh.yield %mine : !block
    } : (!sequence, !sequence, !sequence) -> !sequence
    vmesh.yield %attended : !sequence
  } : (!x, !x, !x) -> !x
  return %out : !x
}
