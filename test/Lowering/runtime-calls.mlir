// RUN: vmesh-opt %s --vmesh-to-kernels | FileCheck %s --implicit-check-not=kernel.call

vmesh.mesh @mesh <dp = 2, tp = 2>

// CHECK-LABEL: func.func @collective
// CHECK-SAME: (%[[X:[^:]+]]: memref<4xf32>, %[[OUT:[^:]+]]: memref<8xf32>)
// CHECK-NEXT: kernel.collective %[[X]] into %[[OUT]] {axes = 2 : i64, concat_dim = 0
func.func @collective(%x: tensor<4xf32>) -> tensor<8xf32> attributes {vmesh.per_rank = @mesh} {
  %y = comm.all_gather %x on @mesh[tp] dim = 0 : (tensor<4xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// The witness is looked for only after the check has failed.
// CHECK-LABEL: func.func @check
// CHECK: scf.if
// CHECK:   kernel.reduce max
// CHECK:   kernel.fail "{} is wrong"
func.func @check(%ok: tensor<4xi1>, %i: tensor<4xi64>) {
  vmesh.check %ok, %i "{} is wrong" : tensor<4xi1>, tensor<4xi64>
  return
}

func.func private @in_c(tensor<4xf32>) -> tensor<4xf32>

func.func private @in_module(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = vmesh.exp %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func.func @only_a_c_symbol_stays_a_call
// CHECK: math.exp
// CHECK: kernel.call "in_c"
func.func @only_a_c_symbol_stays_a_call(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = vmesh.custom_call @in_module(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %z = vmesh.custom_call @in_c(%y) : (tensor<4xf32>) -> tensor<4xf32>
  return %z : tensor<4xf32>
}
