// RUN: vmesh-opt %s --split-input-file --verify-diagnostics --vmesh-to-cpu

func.func private @box() {
  return
}
// expected-error @below {{uses @box from outside the functions}}
vmesh.custom_call @box() : () -> ()

// -----

func.func private @inlined() {
  return
}
llvm.func @other() {
  // expected-error @below {{uses @inlined from outside the functions}}
  func.call @inlined() : () -> ()
  llvm.return
}

// -----

memref.global "private" constant @data : memref<1xf32> = dense<1.0>
// expected-error @below {{uses @data from outside the functions}}
%data = memref.get_global @data : memref<1xf32>
memref.dealloc %data : memref<1xf32>
func.func @main() {
  return
}
