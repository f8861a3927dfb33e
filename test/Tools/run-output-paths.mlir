// A folder's name may hold a %, and a file that is replaced stays private.
// RUN: rm -rf %t && mkdir -p '%t/100%%'
// RUN: touch '%t/100%%/x.npy' && chmod 600 '%t/100%%/x.npy'
// RUN: vmesh-run %s --output '%t/100%%/x.npy'
// RUN: ls -lA '%t/100%%' | FileCheck %s --implicit-check-not=.vmesh-

// CHECK: -rw------- {{.*}} 140 {{.*}} x.npy
func.func @main() -> tensor<3xf32> {
  %x = vmesh.arange : tensor<3xf32>
  return %x : tensor<3xf32>
}
