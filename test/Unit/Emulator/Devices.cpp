//===- Devices.cpp - A fixture that calls the emulator's driver -----------===//

#include "Devices.h"

namespace vmesh::test {

testing::AssertionResult says(const Answer &answer, CUresult code, std::string_view words) {
  if (answer.code == code && answer.message.find(words) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the answer is " << answer.code << ": " << answer.message;
}

void Devices::SetUp() {
  emu::configure(getOptions());
  emu::resetCounters();
  cu = *rt::DriverApi::load(emu::getPlatform());
  EXPECT_OK(cu.cuInit(0));
  for (int device = 0; device < kNumDevices; ++device) {
    EXPECT_OK(cu.cuDevicePrimaryCtxRetain(&contexts[device], device));
    EXPECT_OK(cu.cuCtxPushCurrent(contexts[device]));
    streams[device] = createStream();
    EXPECT_OK(cu.cuCtxPopCurrent(nullptr));
  }
  EXPECT_OK(cu.cuCtxPushCurrent(contexts[0]));
  stream = streams[0];
}

void Devices::TearDown() {
  EXPECT_OK(cu.cuCtxPopCurrent(nullptr));
  for (int device = 0; device < kNumDevices; ++device)
    EXPECT_OK(cu.cuDevicePrimaryCtxRelease(device));
  emu::configure({});
}

void Devices::restart() {
  Devices::TearDown();
  Devices::SetUp();
}

void Devices::use(int device) {
  EXPECT_OK(cu.cuCtxPopCurrent(nullptr));
  EXPECT_OK(cu.cuCtxPushCurrent(contexts[device]));
  stream = streams[device];
}

CUstream Devices::createStream() {
  CUstream created = nullptr;
  EXPECT_OK(cu.cuStreamCreateWithPriority(&created, CU_STREAM_NON_BLOCKING, 0));
  return created;
}

Answer Devices::answer(CUresult code) {
  const char *message = "";
  cu.cuGetErrorString(code, &message);
  return {code, message};
}

CUdeviceptr Devices::allocate(size_t bytes) {
  CUdeviceptr memory = 0;
  EXPECT_OK(cu.cuMemAlloc(&memory, bytes));
  return memory;
}

void Devices::write(CUdeviceptr to, const void *from, size_t bytes) {
  EXPECT_OK(cu.cuMemcpyHtoDAsync(to, from, bytes, stream));
  EXPECT_OK(synchronize().code);
}

void Devices::read(void *to, CUdeviceptr from, size_t bytes) {
  Answer copied = answer(cu.cuMemcpyDtoHAsync(to, from, bytes, stream));
  EXPECT_OK(copied.code) << copied.message;
}

std::string Devices::wrap(const std::string &body, const std::string &globals) {
  return "target triple = \"nvptx64-nvidia-cuda\"\n" + globals + R"(
    define ptx_kernel void @k(ptr addrspace(1) %out, ptr addrspace(1) %in) #0 {
    entry:
      %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      %b = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
      %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
      %first = mul i32 %b, %size
      %x = add i32 %first, %t
      %o = getelementptr i32, ptr addrspace(1) %out, i32 %x
      %i = getelementptr i32, ptr addrspace(1) %in, i32 %x
    )" + body +
         "\n ret void\n}\nattributes #0 = { convergent }";
}

CUfunction Devices::load(const std::string &text) {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  Answer loaded = answer(cu.cuModuleLoadData(&module, text.c_str()));
  EXPECT_OK(loaded.code) << loaded.message;
  EXPECT_OK(cu.cuModuleGetFunction(&kernel, module, "k"));
  return kernel;
}

Answer Devices::launch(CUfunction kernel, Shape3 grid, Shape3 block, CUdeviceptr out,
                       CUdeviceptr in, unsigned sharedBytes) {
  std::array<void *, 2> parameters = {&out, &in};
  return answer(cu.cuLaunchKernel(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                  sharedBytes, stream, parameters.data(), nullptr));
}

} // namespace vmesh::test
