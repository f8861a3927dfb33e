// RUN: vmesh-opt %s | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --mlir-print-op-generic | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --emit-bytecode | vmesh-opt | FileCheck %s

// CHECK: vmesh.mesh @mesh <dp = 2, tp = 3>
vmesh.mesh @mesh <dp = 2, tp = 3>
// CHECK: vmesh.mesh @wide <"not a keyword" = 65536>
vmesh.mesh @wide <"not a keyword" = 65536>

// CHECK-LABEL: func.func private @types(
// CHECK-SAME: !vmesh.tensor<6x16xi64, @mesh, [shard(1), replicate]>
// CHECK-SAME: !vmesh.tensor<0xbf16, @mesh, [partial(sum), partial(avg)]>
// CHECK-SAME: !vmesh.tensor<ui8, @mesh, [partial(max), partial(min)]>
// CHECK-SAME: !vmesh.tensor<1xi1, @wide, [partial(prod)]>
func.func private @types(!vmesh.tensor<6x16xi64, @mesh, [shard(1), replicate]>,
                         !vmesh.tensor<0xbf16, @mesh, [partial(sum), partial(avg)]>,
                         !vmesh.tensor<ui8, @mesh, [partial(max), partial(min)]>,
                         !vmesh.tensor<1xi1, @wide, [partial(prod)]>)

// CHECK-LABEL: func.func private @marks(
// CHECK-SAME: {vmesh.donate, vmesh.implicit_replication}
func.func private @marks(tensor<2xf32> {vmesh.donate, vmesh.implicit_replication})

// CHECK-LABEL: func.func @constraints(
func.func @constraints(%x: tensor<6x8xf32>, %model: tensor<4x6xf32>) {
  // CHECK: vmesh.redistribute %{{.+}} : (tensor<6x8xf32>) -> !vmesh.tensor<6x8xf32, @mesh, [shard(0), shard(0)]>
  %0 = vmesh.redistribute %x : (tensor<6x8xf32>) -> !vmesh.tensor<6x8xf32, @mesh, [shard(0), shard(0)]>
  // CHECK: vmesh.constrain %{{.+}} to @mesh [replicate, shard(1)] batch_dims = 1
  %1 = vmesh.constrain %x to @mesh [replicate, shard(1)] batch_dims = 1
      : (tensor<6x8xf32>) -> tensor<6x8xf32>
  // CHECK: vmesh.keep_batch %{{.+}} dims = [0] like(%{{.+}}) like_dims = [1]
  %2 = vmesh.keep_batch %x dims = [0] like(%model) like_dims = [1]
      : (tensor<6x8xf32>, tensor<4x6xf32>) -> tensor<6x8xf32>
  return
}
