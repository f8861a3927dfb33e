//===- Samples.cpp - Kernels for the tests of the CUDA runtime ------------===//
//
// Each is launched as one block, with a thread for each element.
//
//===----------------------------------------------------------------------===//

using Index = long long;

struct DeviceStatus {
  Index seed, failedCheck, witness;
};

extern "C" [[clang::nvptx_kernel]] void addSeed(const Index *in, Index *out, DeviceStatus *status) {
  int i = __nvvm_read_ptx_sreg_tid_x();
  out[i] = in[i] + status->seed;
}

extern "C" [[clang::nvptx_kernel]] void checkBelow(const Index *in, Index limit,
                                                   DeviceStatus *status, Index check) {
  Index value = in[__nvvm_read_ptx_sreg_tid_x()];
  if (value < limit)
    return;
  Index old = 0;
  if (__atomic_compare_exchange_n(&status->failedCheck, &old, check, false, __ATOMIC_RELAXED,
                                  __ATOMIC_RELAXED) ||
      old == check)
    __atomic_fetch_max(&status->witness, value, __ATOMIC_RELAXED);
}
