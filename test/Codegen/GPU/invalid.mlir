// RUN: not vmesh-opt %s --vmesh-to-cuda=format=cubin 2>&1 | FileCheck %s --check-prefix=FORMAT
// FORMAT: error: the format must be fatbin, ptx or bitcode, and not 'cubin'

// RUN: not vmesh-opt %s --vmesh-to-cuda=architectures=sm_60 2>&1 | FileCheck %s --check-prefix=OLD
// OLD: error: 'sm_60' is not a CUDA architecture from sm_75 on

// RUN: env CUDA_HOME=%t.none not vmesh-opt %s --vmesh-to-cuda 2>&1 | FileCheck %s --check-prefix=HOME
// HOME: error: CUDA_HOME is '{{.*}}', which has no nvvm/libdevice/libdevice.10.bc

// RUN: rm -rf %t && mkdir -p %t/nvvm/libdevice
// RUN: llvm-as /dev/null -o %t/nvvm/libdevice/libdevice.10.bc
// RUN: env CUDA_HOME=%t not vmesh-opt %s --vmesh-to-cuda=format=ptx 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNRESOLVED
// UNRESOLVED: error: a kernel calls '__nv_expf', which the CUDA toolkit's libdevice does not define

// RUN: not vmesh-opt %s --vmesh-map-to-gpu 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: 'func.func' op has no kernels; run --vmesh-to-kernels first

// RUN: not vmesh-opt %s --vmesh-to-kernels --vmesh-plan-memory --vmesh-generate-cuda 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNMAPPED
// UNMAPPED: error: 'kernel.loops' op has no CUDA code; run --vmesh-map-to-gpu

// RUN: not vmesh-opt %s --vmesh-to-kernels --vmesh-map-to-gpu --vmesh-to-cpu 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FOR-GPU
// FOR-GPU: error: 'kernel.launch' op is for a GPU

// RUN: vmesh-opt %s --vmesh-to-cuda=format=bitcode | not vmesh-run - --target cpu 2>&1 \
// RUN:   | FileCheck %s --check-prefix=IS-CUDA
// IS-CUDA: error: the module is already lowered for CUDA; pass --target cuda

// RUN: vmesh-opt %s --vmesh-to-cpu | not vmesh-run - --target cuda-emulated 2>&1 \
// RUN:   | FileCheck %s --check-prefix=IS-CPU
// IS-CPU: error: the module is already lowered for the CPU; pass --target cpu

func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = vmesh.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
