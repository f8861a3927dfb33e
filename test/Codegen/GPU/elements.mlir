// RUN: vmesh-opt %s --vmesh-to-kernels=gpu --vmesh-map-to-gpu --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not='{{kernel.launch|llvm.load|llvm.store}}'

// A thread moves 16 bytes at a time, with 32-bit positions, and one more takes the tail.
// CHECK-LABEL: func.func @vectors
// CHECK: kernel.launch "map_0" blocks = 5 threads = 256
// CHECK: gpu.func @map_0(%{{.+}}: !llvm.ptr {llvm.noalias, llvm.readonly}, %{{.+}}: !llvm.ptr {llvm.noalias})
// CHECK: llvm.getelementptr {{.*}} (!llvm.ptr, i32)
// CHECK: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr -> vector<4xf32>
// CHECK: llvm.store {{.*}} {alignment = 16 : i64} : vector<4xf32>
// CHECK: llvm.load {{.*}} -> f32
// CHECK: llvm.store {{.*}} : f32
func.func @vectors(%x: tensor<17x241xf32>) -> tensor<17x241xf32> {
  %y = vmesh.neg %x : tensor<17x241xf32>
  return %y : tensor<17x241xf32>
}

// -----

// CHECK-LABEL: func.func @huge
// CHECK: kernel.launch
// CHECK: llvm.getelementptr {{.*}} (!llvm.ptr, i64)
// CHECK: llvm.load {{.*}} -> vector<8xf16>
// CHECK: llvm.store
func.func @huge(%x: tensor<65536x65536xf16>) -> tensor<65536x65536xf16> {
  %y = vmesh.neg %x : tensor<65536x65536xf16>
  return %y : tensor<65536x65536xf16>
}

// -----

// The check's kernel records a failure on the device, and the host reads nothing. In the gather, a
// thread loads an id once for four vectors of its row.
// CHECK-LABEL: func.func @embedding
// CHECK: kernel.check_number "'vmesh.embedding' index {} is out of range
// CHECK: kernel.launch "map_0"
// CHECK-NEXT: kernel.launch "map_1"
// CHECK-NEXT: return
// CHECK: llvm.load {{.*}} -> vector<2xi64>
// CHECK: llvm.cmpxchg
// CHECK: llvm.atomicrmw max
// CHECK: gpu.func @map_1
// CHECK: llvm.load {{.*}} -> i64
// CHECK-COUNT-8: llvm.{{load|store}} {{.*}} vector<4xf32>
func.func @embedding(%table: tensor<99x128xf32>, %ids: tensor<64xi64>) -> tensor<64x128xf32> {
  %y = vmesh.embedding %table, %ids : (tensor<99x128xf32>, tensor<64xi64>) -> tensor<64x128xf32>
  return %y : tensor<64x128xf32>
}
