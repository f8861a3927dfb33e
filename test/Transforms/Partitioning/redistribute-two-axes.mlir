// RUN: vmesh-opt %s --vmesh-partition | FileCheck %s %{no-other-comm}

vmesh.mesh @mesh <dp = 2, tp = 3>

// CHECK-LABEL: func.func @one_axis_changes(
// CHECK: comm.all_reduce sum {{.*}} on @mesh[tp] : tensor<6x6xf32>
func.func @one_axis_changes(%x: !vmesh.tensor<12x6xf32, @mesh, [shard(0), partial(sum)]>)
    -> !vmesh.tensor<12x6xf32, @mesh, [shard(0), replicate]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<12x6xf32, @mesh, [shard(0), partial(sum)]>) -> !vmesh.tensor<12x6xf32, @mesh, [shard(0), replicate]>
  return %y : !vmesh.tensor<12x6xf32, @mesh, [shard(0), replicate]>
}

// CHECK-LABEL: func.func @axes_share_an_all_reduce(
// CHECK: comm.all_reduce sum {{.*}} on @mesh[dp, tp]
func.func @axes_share_an_all_reduce(%x: !vmesh.tensor<12x6xf32, @mesh, [partial(sum), partial(sum)]>)
    -> !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<12x6xf32, @mesh, [partial(sum), partial(sum)]>) -> !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]>
  return %y : !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]>
}

// CHECK-LABEL: func.func @axes_share_an_all_gather(
// CHECK: comm.all_gather {{.*}} on @mesh[dp, tp] dim = 0
func.func @axes_share_an_all_gather(%x: !vmesh.tensor<12x6xf32, @mesh, [shard(0), shard(0)]>)
    -> !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<12x6xf32, @mesh, [shard(0), shard(0)]>) -> !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]>
  return %y : !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]>
}

// CHECK-LABEL: func.func @axes_share_an_all_to_all(
// CHECK: comm.all_to_all {{.*}} on @mesh[dp, tp] split_dim = 1 concat_dim = 0
func.func @axes_share_an_all_to_all(%x: !vmesh.tensor<12x6xf32, @mesh, [shard(0), shard(0)]>)
    -> !vmesh.tensor<12x6xf32, @mesh, [shard(1), shard(1)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<12x6xf32, @mesh, [shard(0), shard(0)]>) -> !vmesh.tensor<12x6xf32, @mesh, [shard(1), shard(1)]>
  return %y : !vmesh.tensor<12x6xf32, @mesh, [shard(1), shard(1)]>
}

// CHECK-LABEL: func.func @axes_share_a_reduce_scatter(
// CHECK: comm.reduce_scatter sum {{.*}} on @mesh[dp, tp] dim = 0
func.func @axes_share_a_reduce_scatter(%x: !vmesh.tensor<12x6xf32, @mesh, [partial(sum), partial(sum)]>)
    -> !vmesh.tensor<12x6xf32, @mesh, [shard(0), shard(0)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<12x6xf32, @mesh, [partial(sum), partial(sum)]>) -> !vmesh.tensor<12x6xf32, @mesh, [shard(0), shard(0)]>
  return %y : !vmesh.tensor<12x6xf32, @mesh, [shard(0), shard(0)]>
}

// CHECK-LABEL: func.func @cut_before_reducing(
// CHECK: comm.all_reduce sum {{.*}} on @mesh[dp] : tensor<4x6xf32>
func.func @cut_before_reducing(%x: !vmesh.tensor<12x6xf32, @mesh, [partial(sum), replicate]>)
    -> !vmesh.tensor<12x6xf32, @mesh, [replicate, shard(0)]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<12x6xf32, @mesh, [partial(sum), replicate]>) -> !vmesh.tensor<12x6xf32, @mesh, [replicate, shard(0)]>
  return %y : !vmesh.tensor<12x6xf32, @mesh, [replicate, shard(0)]>
}

// CHECK-LABEL: func.func @reduce_before_gathering(
// CHECK: comm.all_reduce sum {{.*}} on @mesh[tp] : tensor<6x6xf32>
// CHECK: comm.all_gather {{.*}} on @mesh[dp]
func.func @reduce_before_gathering(%x: !vmesh.tensor<12x6xf32, @mesh, [shard(0), partial(sum)]>)
    -> !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<12x6xf32, @mesh, [shard(0), partial(sum)]>) -> !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]>
  return %y : !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]>
}

// CHECK-LABEL: func.func @inner_combiner_goes_first(
// CHECK: comm.all_reduce max {{.*}} on @mesh[tp]
// CHECK: comm.all_reduce sum {{.*}} on @mesh[dp]
func.func @inner_combiner_goes_first(%x: !vmesh.tensor<12x6xf32, @mesh, [partial(sum), partial(max)]>)
    -> !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<12x6xf32, @mesh, [partial(sum), partial(max)]>) -> !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]>
  return %y : !vmesh.tensor<12x6xf32, @mesh, [replicate, replicate]>
}

// 7 is 4 and 3, and those are 2, 2, 0 and 1, 1, 1.
// CHECK-LABEL: func.func @uneven_on_both_axes(
// CHECK: comm.all_gather {{.*}} on @mesh[dp, tp] {{.*}} (tensor<2xf32>) -> tensor<12xf32>
// CHECK: return {{.*}} tensor<7xf32>
func.func @uneven_on_both_axes(%x: !vmesh.tensor<7xf32, @mesh, [shard(0), shard(0)]>)
    -> !vmesh.tensor<7xf32, @mesh, [replicate, replicate]> {
  %y = vmesh.redistribute %x
      : (!vmesh.tensor<7xf32, @mesh, [shard(0), shard(0)]>) -> !vmesh.tensor<7xf32, @mesh, [replicate, replicate]>
  return %y : !vmesh.tensor<7xf32, @mesh, [replicate, replicate]>
}
