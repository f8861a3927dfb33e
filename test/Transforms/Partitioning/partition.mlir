// RUN: vmesh-opt %s --vmesh-partition | FileCheck %s %{no-other-comm} --implicit-check-not=vmesh.select

!even = !vmesh.tensor<8xf32, @mesh, [shard(0), replicate]>
!uneven = !vmesh.tensor<5xf32, @mesh, [shard(0), replicate]>
!counts = !vmesh.tensor<400xi64, @mesh, [shard(0), replicate]>
!max = !vmesh.tensor<f32, @mesh, [partial(max), replicate]>
!split_by_one = !vmesh.tensor<8xf32, @mesh, [shard(0), shard(0)]>

vmesh.mesh @mesh <dp = 4, one = 1>

// CHECK-LABEL: func.func @global_types_are_kept
// CHECK-SAME: tensor<2xf32> {vmesh.donate, vmesh.global_type = !vmesh.tensor<5xf32, @mesh, [shard(0), replicate]>}
// CHECK-SAME: -> (tensor<2xf32> {vmesh.global_type = !vmesh.tensor<5xf32, @mesh, [shard(0), replicate]>})
// CHECK-SAME: attributes {vmesh.per_rank = @mesh}
func.func @global_types_are_kept(%x: !uneven {vmesh.donate}) -> !uneven {
  %y = vmesh.exp %x : !uneven
  return %y : !uneven
}

// CHECK-LABEL: func.func @even_shards_need_no_mask
// CHECK: vmesh.reduce max {{.*}} (tensor<2xf32>) -> tensor<f32>
func.func @even_shards_need_no_mask(%x: !even) -> !max {
  %y = vmesh.reduce max %x dims = [0] : (!even) -> !max
  return %y : !max
}

// CHECK-LABEL: func.func @padding_becomes_the_identity
// CHECK: %[[IDENTITY:.+]] = vmesh.full -inf {{.*}} : tensor<2xf32>
// CHECK: %[[MASKED:.+]] = vmesh.select %{{.+}}, %{{.+}}, %[[IDENTITY]]
// CHECK: vmesh.reduce max %[[MASKED]]
func.func @padding_becomes_the_identity(%x: !uneven) -> !max {
  %y = vmesh.reduce max %x dims = [0] : (!uneven) -> !max
  return %y : !max
}

// CHECK-LABEL: func.func @arange_makes_only_its_shard
// CHECK: vmesh.arange {{.*}}: tensor<100xi64>
// CHECK: comm.rank @mesh[dp]
func.func @arange_makes_only_its_shard() -> !counts {
  %i = vmesh.arange : !counts
  return %i : !counts
}

// CHECK-LABEL: func.func @axis_of_size_one_sends_nothing
func.func @axis_of_size_one_sends_nothing(%x: !split_by_one) -> !even {
  %y = vmesh.redistribute %x : (!split_by_one) -> !even
  return %y : !even
}
