// RUN: vmesh-opt %s | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --mlir-print-op-generic | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --emit-bytecode | vmesh-opt | FileCheck %s

// CHECK-LABEL: func.func @unary(
func.func @unary(%x: tensor<8xf32>, %i: tensor<8xi32>) {
  // CHECK: vmesh.neg %{{.+}} : tensor<8xf32>
  %neg = vmesh.neg %x : tensor<8xf32>
  // CHECK: vmesh.abs %{{.+}} : tensor<8xf32>
  %abs = vmesh.abs %x : tensor<8xf32>
  // CHECK: vmesh.floor %{{.+}} : tensor<8xf32>
  %floor = vmesh.floor %x : tensor<8xf32>
  // CHECK: vmesh.ceil %{{.+}} : tensor<8xf32>
  %ceil = vmesh.ceil %x : tensor<8xf32>
  // CHECK: vmesh.round %{{.+}} : tensor<8xf32>
  %round = vmesh.round %x : tensor<8xf32>
  // CHECK: vmesh.exp %{{.+}} : tensor<8xf32>
  %exp = vmesh.exp %x : tensor<8xf32>
  // CHECK: vmesh.expm1 %{{.+}} : tensor<8xf32>
  %expm1 = vmesh.expm1 %x : tensor<8xf32>
  // CHECK: vmesh.log %{{.+}} : tensor<8xf32>
  %log = vmesh.log %x : tensor<8xf32>
  // CHECK: vmesh.log1p %{{.+}} : tensor<8xf32>
  %log1p = vmesh.log1p %x : tensor<8xf32>
  // CHECK: vmesh.sqrt %{{.+}} : tensor<8xf32>
  %sqrt = vmesh.sqrt %x : tensor<8xf32>
  // CHECK: vmesh.rsqrt %{{.+}} : tensor<8xf32>
  %rsqrt = vmesh.rsqrt %x : tensor<8xf32>
  // CHECK: vmesh.sin %{{.+}} : tensor<8xf32>
  %sin = vmesh.sin %x : tensor<8xf32>
  // CHECK: vmesh.cos %{{.+}} : tensor<8xf32>
  %cos = vmesh.cos %x : tensor<8xf32>
  // CHECK: vmesh.tan %{{.+}} : tensor<8xf32>
  %tan = vmesh.tan %x : tensor<8xf32>
  // CHECK: vmesh.tanh %{{.+}} : tensor<8xf32>
  %tanh = vmesh.tanh %x : tensor<8xf32>
  // CHECK: vmesh.sigmoid %{{.+}} : tensor<8xf32>
  %sigmoid = vmesh.sigmoid %x : tensor<8xf32>
  // CHECK: vmesh.erf %{{.+}} : tensor<8xf32>
  %erf = vmesh.erf %x : tensor<8xf32>
  // CHECK: vmesh.erfinv %{{.+}} : tensor<8xf32>
  %erfinv = vmesh.erfinv %x : tensor<8xf32>
  // CHECK: vmesh.relu %{{.+}} : tensor<8xf32>
  %relu = vmesh.relu %x : tensor<8xf32>
  // CHECK: vmesh.gelu %{{.+}} : tensor<8xf32>
  %gelu = vmesh.gelu %x : tensor<8xf32>
  // CHECK: vmesh.gelu %{{.+}} approximate = tanh : tensor<8xf32>
  %approximate = vmesh.gelu %x approximate = tanh : tensor<8xf32>
  // CHECK: vmesh.not %{{.+}} : tensor<8xi32>
  %not = vmesh.not %i : tensor<8xi32>
  // CHECK: vmesh.cast %{{.+}} : (tensor<8xi32>) -> tensor<8xbf16>
  %cast = vmesh.cast %i : (tensor<8xi32>) -> tensor<8xbf16>
  return
}

// CHECK-LABEL: func.func @binary(
func.func @binary(%x: tensor<8xf32>, %i: tensor<8xi32>) {
  // CHECK: vmesh.add %{{.+}}, %{{.+}} : tensor<8xf32>
  %add = vmesh.add %x, %x : tensor<8xf32>
  // CHECK: vmesh.sub %{{.+}}, %{{.+}} : tensor<8xf32>
  %sub = vmesh.sub %x, %x : tensor<8xf32>
  // CHECK: vmesh.mul %{{.+}}, %{{.+}} : tensor<8xf32>
  %mul = vmesh.mul %x, %x : tensor<8xf32>
  // CHECK: vmesh.div %{{.+}}, %{{.+}} : tensor<8xf32>
  %div = vmesh.div %x, %x : tensor<8xf32>
  // CHECK: vmesh.max %{{.+}}, %{{.+}} : tensor<8xf32>
  %max = vmesh.max %x, %x : tensor<8xf32>
  // CHECK: vmesh.min %{{.+}}, %{{.+}} : tensor<8xf32>
  %min = vmesh.min %x, %x : tensor<8xf32>
  // CHECK: vmesh.pow %{{.+}}, %{{.+}} : tensor<8xf32>
  %pow = vmesh.pow %x, %x : tensor<8xf32>
  // CHECK: vmesh.atan2 %{{.+}}, %{{.+}} : tensor<8xf32>
  %atan2 = vmesh.atan2 %x, %x : tensor<8xf32>
  // CHECK: vmesh.copysign %{{.+}}, %{{.+}} : tensor<8xf32>
  %copysign = vmesh.copysign %x, %x : tensor<8xf32>
  // CHECK: vmesh.and %{{.+}}, %{{.+}} : tensor<8xi32>
  %and = vmesh.and %i, %i : tensor<8xi32>
  // CHECK: vmesh.or %{{.+}}, %{{.+}} : tensor<8xi32>
  %or = vmesh.or %i, %i : tensor<8xi32>
  // CHECK: vmesh.xor %{{.+}}, %{{.+}} : tensor<8xi32>
  %xor = vmesh.xor %i, %i : tensor<8xi32>
  // CHECK: vmesh.shift_left %{{.+}}, %{{.+}} : tensor<8xi32>
  %shift_left = vmesh.shift_left %i, %i : tensor<8xi32>
  // CHECK: vmesh.shift_right %{{.+}}, %{{.+}} : tensor<8xi32>
  %shift_right = vmesh.shift_right %i, %i : tensor<8xi32>
  // CHECK: vmesh.floor_div %{{.+}}, %{{.+}} : tensor<8xi32>
  %floor_div = vmesh.floor_div %i, %i : tensor<8xi32>
  // CHECK: vmesh.remainder %{{.+}}, %{{.+}} : tensor<8xi32>
  %remainder = vmesh.remainder %i, %i : tensor<8xi32>
  // CHECK: vmesh.floor_div %{{.+}}, %{{.+}} {unchecked} : tensor<8xi32>
  %unchecked = vmesh.floor_div %i, %i {unchecked} : tensor<8xi32>
  return
}

// CHECK-LABEL: func.func @compare_and_select(
func.func @compare_and_select(%x: tensor<8xf32>) {
  // CHECK: vmesh.compare eq %{{.+}}, %{{.+}} : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  %eq = vmesh.compare eq %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  // CHECK: vmesh.compare ne %{{.+}}, %{{.+}} : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  %ne = vmesh.compare ne %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  // CHECK: vmesh.compare lt %{{.+}}, %{{.+}} : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  %lt = vmesh.compare lt %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  // CHECK: vmesh.compare le %{{.+}}, %{{.+}} : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  %le = vmesh.compare le %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  // CHECK: vmesh.compare gt %{{.+}}, %{{.+}} : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  %gt = vmesh.compare gt %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  // CHECK: vmesh.compare ge %{{.+}}, %{{.+}} : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  %ge = vmesh.compare ge %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  // CHECK: vmesh.select %{{.+}}, %{{.+}}, %{{.+}} : (tensor<8xi1>, tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %y = vmesh.select %lt, %x, %x : (tensor<8xi1>, tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return
}

// CHECK-LABEL: func.func @broadcasting(
func.func @broadcasting(%x: tensor<4x1xf32>, %y: tensor<8xf32>) {
  // CHECK: vmesh.add %{{.+}}, %{{.+}} : (tensor<4x1xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %z = vmesh.add %x, %y : (tensor<4x1xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return
}
