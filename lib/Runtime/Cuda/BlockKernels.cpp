//===- BlockKernels.cpp - Launching the kernels of Kernels/Blocks.cpp -----===//

#include "BlockKernels.h"

#include <array>

namespace vmesh::rt::cuda {

static_assert(Combiner::Sum == Combiner{0} && Combiner::Avg == Combiner{1} &&
                  Combiner::Max == Combiner{2} && Combiner::Min == Combiner{3} &&
                  Combiner::Prod == Combiner{4},
              "Kernels/Blocks.cpp has its own copy");

constexpr uint64_t kWidestUnit = 16;

alignas(8) constexpr unsigned char kPtx[] = {
#include "Blocks.ptx.inc"
};
alignas(8) constexpr unsigned char kBitcode[] = {
#include "Blocks.bc.inc"
};

static std::string nameCombine(ElementType element) {
  return "vmesh_combine_" + std::string(getName(element));
}

static std::string nameTranspose(uint64_t unit) {
  return "vmesh_transpose_" + std::to_string(unit);
}

Status BlockKernels::load() {
  if (module)
    return {};
  Result<Module> loaded = Module::load(device, asBitcode ? kBitcode : kPtx);
  VMESH_TRY(loaded);
  for (int element = 0; element <= static_cast<int>(ElementType::F64); ++element)
    VMESH_TRY(loaded->loadKernel(nameCombine(static_cast<ElementType>(element))));
  for (uint64_t unit = 1; unit <= kWidestUnit; unit *= 2)
    VMESH_TRY(loaded->loadKernel(nameTranspose(unit)));
  module = std::move(*loaded);
  return {};
}

Status BlockKernels::combine(ElementType element, Combiner combiner, const void *blocks, void *out,
                             int64_t size, int64_t count) {
  return launch(
      nameCombine(element), count,
      std::to_array<uint64_t>({toAddress(blocks), toAddress(out), static_cast<uint64_t>(size),
                               static_cast<uint64_t>(count), static_cast<uint64_t>(combiner)}));
}

Status BlockKernels::transpose(const void *in, void *out, int64_t rows, int64_t columns,
                               int64_t runBytes) {
  uint64_t unit = findAlignment(toAddress(in) | toAddress(out) | runBytes, kWidestUnit);
  uint64_t inner = runBytes / unit;
  return launch(nameTranspose(unit), rows * columns * inner,
                std::to_array<uint64_t>({toAddress(in), toAddress(out), static_cast<uint64_t>(rows),
                                         static_cast<uint64_t>(columns), inner}));
}

Status BlockKernels::listBlocks(void *out, const void *first, int64_t bytes, int64_t count) {
  return launch(
      "vmesh_list_blocks", count,
      std::to_array<uint64_t>({toAddress(out), toAddress(first), static_cast<uint64_t>(bytes),
                               static_cast<uint64_t>(count)}));
}

Status BlockKernels::launch(const std::string &name, int64_t threads,
                            std::span<const uint64_t> parameters) {
  constexpr int64_t kBlock = 256, kMaxBlocks = 4096;
  if (threads == 0)
    return {};
  int64_t blocks = std::min((threads + kBlock - 1) / kBlock, kMaxBlocks);
  return module->launch(name, {blocks, 1, 1, kBlock, 1, 1, 0, std::ssize(parameters)},
                        parameters.data(), stream);
}

} // namespace vmesh::rt::cuda
