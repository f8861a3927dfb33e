// RUN: vmesh-opt %s --vmesh-import > %t
// RUN: FileCheck %s --input-file %t --implicit-check-not='{{arith|math|scf|builtin}}.'
// RUN: vmesh-opt %t --vmesh-import | diff - %t

vmesh.mesh @mesh <tp = 3>

// CHECK: func.func private @declared(tensor<f32>) -> tensor<2xi64>
func.func private @declared(f32) -> tensor<2xindex>

// CHECK-LABEL: func.func @signature
// CHECK-SAME: (%[[X:.*]]: tensor<f32>, %[[N:.*]]: tensor<i64>) -> (tensor<2xi64>, tensor<i64>)
// CHECK: %[[ROOT:.*]] = vmesh.sqrt %[[X]] : tensor<f32>
// CHECK: %[[PAIR:.*]] = call @declared(%[[ROOT]]) : (tensor<f32>) -> tensor<2xi64>
// CHECK: return %[[PAIR]], %[[N]]
func.func @signature(%x: f32, %n: index) -> (tensor<2xindex>, index) {
  %root = math.sqrt %x : f32
  %pair = call @declared(%root) : (f32) -> tensor<2xindex>
  return %pair, %n : tensor<2xindex>, index
}

// The user's factory stays, unused and unmarked as it is.
// CHECK-LABEL: func.func @factories
// CHECK-NEXT: vmesh.full 1 : tensor<2xi32>
// CHECK-NEXT: vmesh.constant {implicit_replication} dense<[1, 2]> : tensor<2xi32>
// CHECK-NEXT: vmesh.full 0 {implicit_replication} : tensor<2xi32>
func.func @factories() {
  %mine = vmesh.full 1 : tensor<2xi32>
  %stored = arith.constant dense_resource<pair> : tensor<2xi32>
  %empty = tensor.empty() : tensor<2xi32>
  return
}

// CHECK-LABEL: func.func @peers
// CHECK: %[[RANK:.*]] = comm.rank @mesh[tp] : tensor<i64>
// CHECK: %[[PEER:.*]] = vmesh.sub %{{.*}}, %[[RANK]] : tensor<i64>
// CHECK: comm.send %{{.*}} to %[[PEER]] : tensor<i64>
// CHECK: comm.recv from %[[PEER]] : tensor<i64>
func.func @peers(%x: tensor<12xf32>) -> tensor<12xf32> {
  %y = vmesh.local_map (%x) on @mesh[tp] in_placements = [[shard(0)]] out_placements = [[shard(0)]] {
  ^bb0(%mine: tensor<4xf32>):
    %last = arith.constant 2 : index
    %rank = comm.rank @mesh[tp]
    %mirror = arith.subi %last, %rank : index
    comm.send %mine to %mirror on @mesh[tp] tag = 0 : tensor<4xf32>
    %theirs = comm.recv from %mirror on @mesh[tp] tag = 0 : tensor<4xf32>
    vmesh.yield %theirs : tensor<4xf32>
  } : (tensor<12xf32>) -> tensor<12xf32>
  return %y : tensor<12xf32>
}

// CHECK-LABEL: func.func @condition_ahead_and_at_the_end
// CHECK: %[[GO:.*]] = vmesh.compare lt
// CHECK: vmesh.while (%[[GO]],
// CHECK: %[[NEXT:.*]] = vmesh.exp
// CHECK: %[[AGAIN:.*]] = vmesh.compare lt %[[NEXT]],
// CHECK: vmesh.yield %[[AGAIN]], %[[NEXT]]
func.func @condition_ahead_and_at_the_end(%x: f32, %limit: f32) -> f32 {
  %y = scf.while (%a = %x) : (f32) -> f32 {
    %go = arith.cmpf olt, %a, %limit : f32
    scf.condition(%go) %a : f32
  } do {
  ^bb0(%b: f32):
    %next = math.exp %b : f32
    scf.yield %next : f32
  }
  return %y : f32
}

{-# dialect_resources: {builtin: {pair: "0x040000000100000002000000"}} #-}
