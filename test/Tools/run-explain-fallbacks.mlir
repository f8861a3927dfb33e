// RUN: vmesh-run %s --explain --explain-html %t.html --fallback=ignore | FileCheck %s
// RUN: FileCheck %s --check-prefix=PAGE --input-file %t.html

// CHECK: Fallbacks: 7
// PAGE: <h2>Fallbacks</h2>
// PAGE: <td>@box</td><td>{{.*}}</td><td>on whole tensors, up to once on a rank</td>
// PAGE-COUNT-6: <td>@

!x = tensor<2xf32>
!split = !vmesh.tensor<4xf32, @mesh, [shard(0)]>
!batch = !vmesh.tensor<12x2xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <dp = 2>

func.func private @box(%x: !x) -> !x {
  return %x : !x
}

func.func @main(%x: !x, %go: i1, %count: index, %split: !split, %batch: !batch) -> (!x, !split, !batch, !batch) {
  // CHECK-NEXT: :[[# @LINE + 1]]:{{[0-9]+}}: @box runs on whole tensors, up to once on a rank{{$}}
  %plain = vmesh.custom_call @box(%x) : (!x) -> !x
  %chosen = scf.if %go -> !x {
    // CHECK-NEXT: :[[# @LINE + 1]]:{{[0-9]+}}: @box runs on whole tensors, up to once on a rank{{$}}
    %y = vmesh.custom_call @box(%plain) : (!x) -> !x
    scf.yield %y : !x
  } else {
    scf.yield %x : !x
  }
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %last = scf.for %i = %zero to %count step %one iter_args(%value = %chosen) -> !x {
    // CHECK-NEXT: :[[# @LINE + 1]]:{{[0-9]+}}: @box runs on whole tensors, up to once on a rank in each turn of a loop
    %y = vmesh.custom_call @box(%value) : (!x) -> !x
    scf.yield %y : !x
  }
  %local = vmesh.local_map (%split) on @mesh[dp] in_placements = [[shard(0)]] out_placements = [[shard(0)]] {
  ^bb0(%mine: !x):
    // CHECK-NEXT: :[[# @LINE + 1]]:{{[0-9]+}}: @box runs {{.*}} up to {{once|1 times}} on a rank{{$}}
    %y = vmesh.custom_call @box(%mine) : (!x) -> !x
    vmesh.yield %y : !x
  } : (!split) -> !split
  %nested = vmesh.vmap (%batch) in_dims = [0] out_dims = [0] {
  ^bb0(%row: !x):
    // CHECK-NEXT: :[[# @LINE + 1]]:{{[0-9]+}}: @outer runs for each example, up to 6 times on a rank{{$}}
    %y = vmesh.custom_call @outer(%row) : (!x) -> !x
    // CHECK-NEXT: @box runs for each example, up to 6 times on a rank{{$}}
    vmesh.yield %y : !x
  } : (!batch) -> !batch
  %chunked = vmesh.vmap (%batch) in_dims = [0] out_dims = [0] chunk_size = 3 {
  ^bb0(%row: !x):
    // CHECK-NEXT: :[[# @LINE + 1]]:{{[0-9]+}}: @box runs for each example, up to 3 times on a rank in each turn of a loop
    %y = vmesh.custom_call @box(%row) : (!x) -> !x
    vmesh.yield %y : !x
  } : (!batch) -> !batch
  return %last, %local, %chunked, %nested : !x, !split, !batch, !batch
}

func.func private @outer(%x: !x) -> !x {
  %y = vmesh.custom_call @box(%x) : (!x) -> !x
  return %y : !x
}
