// RUN: vmesh-opt %s --vmesh-generate-cpu --split-input-file --verify-diagnostics

// expected-error @below {{has no memory plan; run --vmesh-to-kernels and --vmesh-plan-memory first}}
func.func @not_lowered() { return }

// -----

func.func @allocates(%arena: memref<0xi8>) attributes {
    kernel.entry = {arena_bytes = 0, donated = array<i64>, donors = array<i64>, type = () -> ()}} {
  // expected-error @below {{has no CPU code; run --vmesh-plan-memory first}}
  %buffer = memref.alloc() : memref<4xf32>
  return
}

// -----

memref.global "private" @unset : memref<4xf32>
func.func @reads_no_value(%arena: memref<0xi8>) attributes {
    kernel.entry = {arena_bytes = 0, donated = array<i64>, donors = array<i64>, type = () -> ()}} {
  // expected-error @below {{needs a global whose value is dense}}
  %buffer = memref.get_global @unset : memref<4xf32>
  return
}
