// RUN: vmesh-opt %s --emit-bytecode | vmesh-opt | vmesh-opt | FileCheck %s

!x = tensor<4x4xf32>
!row = tensor<4xf32>
!image = tensor<4x9xf32>
!weight = tensor<4x3xf32>

func.func @main(%x: !x, %row: !row, %ids: tensor<4xi64>, %seeds: tensor<4xui64>, %image: !image,
                %weight: !weight, %experts: tensor<2x4x4xf32>) {
  // CHECK: vmesh.attention {{.*}} mask %arg0 limits %arg2 seeds %arg3 scale = 0.5 dropout = 0.25 causal :
  %y:3 = vmesh.attention %x, %x, %x causal dropout = 0.25 scale = 0.5 seeds %seeds limits %ids mask %x
      : (!x, !x, !x, !x, tensor<4xi64>, tensor<4xui64>) -> (!x, !row, !row)
  // CHECK: vmesh.attention_grad {{.*}} causal :
  %dy:3 = vmesh.attention_grad %x, %x, %x, %x, %y#1, %y#2, %row causal
      : (!x, !x, !x, !x, !row, !row, !row) -> (!x, !x, !x)
  // CHECK: vmesh.convolution "g,g->g" %arg4, %arg5 strides = [2] :
  %out = vmesh.convolution "g,g->g" %image, %weight strides = [2] : (!image, !weight) -> !x
  // CHECK: vmesh.convolution_input_grad "g,g->g" {{.*}} strides = [2] :
  %dx = vmesh.convolution_input_grad "g,g->g" %out, %weight strides = [2] : (!x, !weight) -> !image
  // CHECK: vmesh.convolution_weight_grad "g,g->g" {{.*}} strides = [2] :
  %dw = vmesh.convolution_weight_grad "g,g->g" %image, %out strides = [2] : (!image, !x) -> !weight
  // CHECK: vmesh.ragged_contract "rk,*kn,r->rn" %arg0, %arg6, %arg2 :
  %routed = vmesh.ragged_contract "rk,*kn,r->rn" %x, %experts, %ids
      : (!x, tensor<2x4x4xf32>, tensor<4xi64>) -> !x
  // CHECK: vmesh.normalize %arg0 dims = [1] eps = 0.5 :
  %n:3 = vmesh.normalize %x dims = [1] eps = 0.5 : (!x) -> (!x, !row, !row)
  // CHECK: vmesh.normalize_grad {{.*}} dims = [1] :
  %dn = vmesh.normalize_grad %x, %x, %n#1, %n#2 dims = [1] : (!x, !x, !row, !row) -> !x
  // CHECK: vmesh.extremum min %arg0 dim = 1 :
  %e:2 = vmesh.extremum min %x dim = 1 : (!x) -> (!row, tensor<4xi64>)
  // CHECK: vmesh.cholesky %arg0 :
  %l = vmesh.cholesky %x : (!x) -> !x
  // CHECK: vmesh.lu %arg0 :
  %lu:2 = vmesh.lu %x : (!x) -> (!x, tensor<4xi64>)
  // CHECK: vmesh.qr %arg0 :
  %qr:2 = vmesh.qr %x : (!x) -> (!x, !x)
  // CHECK: vmesh.triangular_solve %arg0, %arg5 upper unit :
  %s = vmesh.triangular_solve %x, %weight unit upper : (!x, !weight) -> !weight
  // CHECK: vmesh.repeat 4 (%arg1) {
  %r:2 = vmesh.repeat 4 (%row) {
  ^bb0(%turn: tensor<i64>, %value: !row):
    vmesh.yield %value, %value : !row, !row
  } : (!row) -> (!row, !x)
  return
}
