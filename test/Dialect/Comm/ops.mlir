// RUN: vmesh-opt %s | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --mlir-print-op-generic | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --emit-bytecode | vmesh-opt | FileCheck %s

vmesh.mesh @mesh <dp = 2, tp = 3>

// CHECK-LABEL: func.func @queries(
func.func @queries() attributes {vmesh.per_rank = @mesh} {
  // CHECK: comm.rank @mesh[tp]
  %rank = comm.rank @mesh[tp]
  // CHECK: comm.size @mesh[dp, tp]
  %size = comm.size @mesh[dp, tp]
  return
}

// CHECK-LABEL: func.func @collectives(
func.func @collectives(%x: tensor<4x6xf32>) attributes {vmesh.per_rank = @mesh} {
  // CHECK: comm.all_reduce max %{{.+}} on @mesh[dp, tp] {reason = "why"} : tensor<4x6xf32>
  %0 = comm.all_reduce max %x on @mesh[dp, tp] {reason = "why"} : tensor<4x6xf32>
  // CHECK: comm.all_gather %{{.+}} on @mesh[tp] dim = 0 : (tensor<4x6xf32>) -> tensor<12x6xf32>
  %1 = comm.all_gather %x on @mesh[tp] dim = 0 : (tensor<4x6xf32>) -> tensor<12x6xf32>
  // CHECK: comm.reduce_scatter sum %{{.+}} on @mesh[tp] dim = 1 : (tensor<4x6xf32>) -> tensor<4x2xf32>
  %2 = comm.reduce_scatter sum %x on @mesh[tp] dim = 1 : (tensor<4x6xf32>) -> tensor<4x2xf32>
  // CHECK: comm.all_to_all %{{.+}} on @mesh[dp] split_dim = 0 concat_dim = 1
  %3 = comm.all_to_all %x on @mesh[dp] split_dim = 0 concat_dim = 1
      : (tensor<4x6xf32>) -> tensor<2x12xf32>
  return
}
