// Three layers, one on each rank of tp. Four micro-batches flow through them, so a stage starts on
// the next while the later stages finish the last. The rows of a micro-batch are split on dp.
!x = !vmesh.tensor<4x6x16xf32, @mesh, [shard(1), replicate]>
!layers = !vmesh.tensor<3x16x16xf32, @mesh, [replicate, shard(0)]>
!all = tensor<4x6x16xf32>
!micro = tensor<6x16xf32>

vmesh.mesh @mesh <dp = 2, tp = 3>

func.func @main(%x: !x, %layers: !layers) -> !x {
  // Only the last stage adds to the zeros that each starts with, so the result is a partial sum.
  %out = vmesh.local_map (%x, %layers) on @mesh[tp]
      in_placements = [[replicate], [shard(0)]] out_placements = [[partial(sum)]] {
  ^bb0(%inputs: !all, %layer: tensor<1x16x16xf32>):
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %count = arith.constant 4 : index
    %stage = comm.rank @mesh[tp]
    %stages = comm.size @mesh[tp]
    %previous = arith.subi %stage, %one : index
    %next = arith.addi %stage, %one : index
    %is_first = arith.cmpi eq, %stage, %zero : index
    %is_last = arith.cmpi eq, %next, %stages : index
    %weight = vmesh.reshape %layer : (tensor<1x16x16xf32>) -> tensor<16x16xf32>
    %zeros = vmesh.full 0.0 {implicit_replication} : !all

    %outputs = scf.for %i = %zero to %count step %one iter_args(%so_far = %zeros) -> !all {
      %in = scf.if %is_first -> !micro {
        %fresh = tensor.extract_slice %inputs[%i, 0, 0] [1, 6, 16] [1, 1, 1] : !all to !micro
        scf.yield %fresh : !micro
      } else {
        %passed = comm.recv from %previous on @mesh[tp] tag = 0 : !micro
        scf.yield %passed : !micro
      }
      %h = vmesh.matmul %in, %weight : (!micro, tensor<16x16xf32>) -> !micro
      %y = vmesh.tanh %h : !micro
      %updated = scf.if %is_last -> !all {
        %stored = tensor.insert_slice %y into %so_far[%i, 0, 0] [1, 6, 16] [1, 1, 1] : !micro into !all
        scf.yield %stored : !all
      } else {
        comm.send %y to %next on @mesh[tp] tag = 0 : !micro
        scf.yield %so_far : !all
      }
      scf.yield %updated : !all
    }
    vmesh.yield %outputs : !all
  } : (!x, !layers) -> !x
  return %out : !x
}
