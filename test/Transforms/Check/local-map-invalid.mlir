// RUN: vmesh-opt %s --vmesh-to-spmd --split-input-file --verify-diagnostics

!x = !vmesh.tensor<7xf32, @mesh, [shard(0)]>
vmesh.mesh @mesh <tp = 2>
func.func @uneven(%x: !x) {
  // expected-error @below {{needs even shards, but dim 0 of operand #0 has 7 elements for 2 ranks}}
  vmesh.local_map (%x) on @mesh[tp] in_placements = [[shard(0)]] out_placements = [] {
  ^bb0(%mine: tensor<4xf32>):
    vmesh.yield
  } : (!x) -> ()
  return
}

// -----

vmesh.mesh @mesh <dp = 2, tp = 2>
func.func @another_axis() {
  vmesh.local_map () on @mesh[tp] in_placements = [] out_placements = [] {
    // expected-error @below {{or in a vmesh.local_map on ["dp"]}}
    comm.barrier on @mesh[dp]
    vmesh.yield
  } : () -> ()
  return
}

// -----

vmesh.mesh @mesh <tp = 2>
func.func @axis_named_twice() {
  vmesh.local_map () on @mesh[tp] in_placements = [] out_placements = [] {
    // expected-error @below {{names an axis that a local_map around it names too}}
    vmesh.local_map () on @mesh[tp] in_placements = [] out_placements = [] {
      vmesh.yield
    } : () -> ()
    vmesh.yield
  } : () -> ()
  return
}

// -----

vmesh.mesh @mesh <tp = 2>
func.func @splits_its_own_axis() {
  vmesh.local_map () on @mesh[tp] in_placements = [] out_placements = [] {
    // expected-error @below {{must say 'replicate' for the axes of that map}}
    %x = vmesh.arange : !vmesh.tensor<4xi64, @mesh, [shard(0)]>
    vmesh.yield
  } : () -> ()
  return
}

// -----

!peers = !vmesh.tensor<6xi64, @mesh, [replicate]>
vmesh.mesh @mesh <tp = 2>
func.func @peer_differs_by_example(%peers: !peers) {
  vmesh.vmap (%peers) in_dims = [0] out_dims = [] {
  ^bb0(%peer: tensor<i64>):
    vmesh.local_map () on @mesh[tp] in_placements = [] out_placements = [] {
      // expected-error @below {{needs operand #1 to be the same for every example}}
      comm.send %peer to %peer : tensor<i64> on @mesh[tp] tag = 0 : tensor<i64>
      vmesh.yield
    } : () -> ()
    vmesh.yield
  } : (!peers) -> ()
  return
}
