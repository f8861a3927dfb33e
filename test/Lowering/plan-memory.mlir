// RUN: vmesh-opt %s --vmesh-to-kernels --vmesh-plan-memory | FileCheck %s \
// RUN:   --implicit-check-not='memref.{{alloc|view}}'

!x = tensor<256xf32>
!small = tensor<3xf32>

func.func private @step(!x) -> !x
func.func private @join(!x, !x, !x) -> !x
func.func private @small_step(!small) -> !small

// CHECK-LABEL: func.func @result_is_not_in_the_arena
// CHECK-SAME: arena_bytes = 0 :
func.func @result_is_not_in_the_arena(%x: !x) -> !x {
  %y = vmesh.custom_call @step(%x) : (!x) -> !x
  return %y : !x
}

// Four temporaries of 1 KiB, of which two are alive at a time.
// CHECK-LABEL: func.func @dead_buffers_are_reused
// CHECK-SAME: %[[ARENA:[a-z0-9]+]]: memref<2048xi8>
// CHECK-COUNT-4: memref.view %[[ARENA]]
func.func @dead_buffers_are_reused(%x: !x) -> !x {
  %a = vmesh.custom_call @step(%x) : (!x) -> !x
  %b = vmesh.custom_call @step(%a) : (!x) -> !x
  %c = vmesh.custom_call @step(%b) : (!x) -> !x
  %d = vmesh.custom_call @step(%c) : (!x) -> !x
  %y = vmesh.custom_call @step(%d) : (!x) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @live_buffers_are_not
// CHECK-SAME: arena_bytes = 3072 :
// CHECK-COUNT-3: memref.view
func.func @live_buffers_are_not(%x: !x) -> !x {
  %a = vmesh.custom_call @step(%x) : (!x) -> !x
  %b = vmesh.custom_call @step(%a) : (!x) -> !x
  %c = vmesh.custom_call @step(%b) : (!x) -> !x
  %y = vmesh.custom_call @join(%a, %b, %c) : (!x, !x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func @buffers_start_on_cache_lines
// CHECK: memref.view
// CHECK: %[[OFFSET:.+]] = arith.constant 64 : index
// CHECK: memref.view %{{.+}}[%[[OFFSET]]]
func.func @buffers_start_on_cache_lines(%x: !small) -> !small {
  %a = vmesh.custom_call @small_step(%x) : (!small) -> !small
  %b = vmesh.custom_call @small_step(%a) : (!small) -> !small
  %y = vmesh.custom_call @small_step(%b) : (!small) -> !small
  return %y : !small
}
