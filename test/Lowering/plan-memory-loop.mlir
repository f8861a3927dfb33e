// RUN: vmesh-opt %s --vmesh-plan-memory | FileCheck %s

// The next iteration reads %outer again, so %inner must not take its place.
// CHECK: arena_bytes = 2048 :
func.func @main() attributes {
    kernel.entry = {arena_bytes = 0, donated = array<i64>, donors = array<i64>, type = () -> ()}} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %n = arith.constant 3 : index
  %outer = memref.alloc() : memref<256xf32>
  kernel.call "write"(%outer) {callee_type = () -> tensor<256xf32>} : memref<256xf32>
  scf.for %i = %zero to %n step %one {
    kernel.call "read"(%outer) {callee_type = (tensor<256xf32>) -> ()} : memref<256xf32>
    %inner = memref.alloc() : memref<256xf32>
    kernel.call "write"(%inner) {callee_type = () -> tensor<256xf32>} : memref<256xf32>
  }
  return
}
