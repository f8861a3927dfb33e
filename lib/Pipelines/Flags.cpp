//===- Flags.cpp - The pipelines, as flags of vmesh-opt -------------------===//

#include "Fit.h"
#include "Phases.h"
#include "vmesh/Passes.h"
#include "vmesh/Pipelines/Pipelines.h"

namespace vmesh {
namespace {

template <typename Flags>
struct SpmdFlagsFor : PassPipelineOptions<Flags> {
  template <typename T>
  using Option = typename PassPipelineOptions<Flags>::template Option<T>;

  Option<bool> implicitReplication{
      *this, "implicit-replication",
      llvm::cl::desc("Treat every factory and argument as marked implicit_replication")};
  Option<std::string> fallback{*this, "fallback", llvm::cl::init("warn"),
                               llvm::cl::desc("What a fallback does: warn, ignore or error")};
  Option<bool> strictCollectives{
      *this, "strict-collectives",
      llvm::cl::desc("Refuse a collective that the program does not ask for")};
  Option<bool> keepOrder{*this, "keep-order",
                         llvm::cl::desc("Compute each sum of products as it is written")};

  Option<std::string> kernels{
      *this, "kernels", llvm::cl::init("auto"),
      llvm::cl::desc("Which structured ops get the target's kernels: auto, always or never")};

  Option<std::string> memory{
      *this, "memory", llvm::cl::desc("The most that a rank may hold, such as 4096 or 1.5GiB")};
  Option<std::string> hardware{*this, "hardware",
                               llvm::cl::desc("The device to plan for, and any rates of its own")};

  SpmdOptions get(bool isForGpu = false) const {
    return {implicitReplication,
            fallback,
            strictCollectives,
            keepOrder,
            memory,
            hardware,
            isForGpu,
            kernels};
  }
};

struct SpmdFlags : SpmdFlagsFor<SpmdFlags> {};

struct CpuFlags : SpmdFlagsFor<CpuFlags> {
  Option<unsigned> vectorBits{*this, "vector-bits",
                              llvm::cl::desc("The width of a vector (default: this machine's)")};
  Option<unsigned> vectorRegisters{*this, "vector-registers",
                                   llvm::cl::desc("How many there are (default: this machine's)")};
};

struct LoweringFlags : SpmdFlagsFor<LoweringFlags> {
  Option<bool> gpu{*this, "gpu", llvm::cl::desc("Choose and fuse kernels for a GPU")};
};

struct CudaFlags : SpmdFlagsFor<CudaFlags> {
  ListOption<std::string> architectures{
      *this, "architectures",
      llvm::cl::desc("Those that get a cubin (default: sm_80,sm_90,sm_100)")};
  Option<std::string> format{
      *this, "format", llvm::cl::init("fatbin"),
      llvm::cl::desc("fatbin (cubins and PTX), ptx, or bitcode (for the emulator)")};
  Option<bool> atomicScatter{*this, "atomic-scatter",
                             llvm::cl::desc("Let a scatter add floats in any order")};
  ListOption<std::string> tf32{*this, "tf32",
                               llvm::cl::desc("Where f32 may be rounded: matmul, convolution")};
};

} // namespace

static cpu::VectorUnit chooseVectorUnit(const CpuFlags &flags) {
  cpu::VectorUnit unit{128, 16};
  if (auto host = llvm::expectedToOptional(cpu::createTargetMachine("native")))
    unit = cpu::getVectorUnit(**host);
  unit.bits = flags.vectorBits ? flags.vectorBits : unit.bits;
  unit.registers = flags.vectorRegisters ? flags.vectorRegisters : unit.registers;
  unit.mathBits = std::min(unit.mathBits, unit.bits);
  if (unit.bits != 512)
    unit.bf16 = cpu::Bf16Unit::None;
  return unit;
}

/// Each runs one phase. Those before partitioning take a source module, which they first bring to
/// its core form.
static void registerPhases() {
  auto add = [](StringRef name, StringRef summary, Stage first,
                void (*build)(OpPassManager &, const SpmdFlags &) = nullptr) {
    PassPipelineRegistration<SpmdFlags>(name, summary,
                                        [=](OpPassManager &passes, const SpmdFlags &flags) {
                                          buildSpmdPipeline(passes, flags.get(), first);
                                          if (build)
                                            build(passes, flags);
                                        });
  };
  add("vmesh-check", "Import, inline calls, and check the rules that span ops", Stage::Checked);
  add("vmesh-decompose", "Check, and rewrite the program in core and structured ops", Stage::Core);
  add("vmesh-eliminate-vmap", "Replace each vmap with ops on the whole batch", Stage::Batched);
  add("vmesh-simplify", "Canonicalize, merge and drop ops", Stage::Core,
      [](OpPassManager &passes, const SpmdFlags &) { passes.addPass(createFoldPass()); });
  add("vmesh-reassociate", "Compute sums of products in a cheaper order", Stage::Core,
      [](OpPassManager &passes, const SpmdFlags &flags) { addAlgebra(passes, flags.keepOrder); });
  add("vmesh-propagate-sharding", "Give every value a placement", Stage::Core,
      [](OpPassManager &passes, const SpmdFlags &flags) {
        passes.addPass(createFoldPass());
        addPropagation(passes, flags.get());
      });
  PassPipelineRegistration<SpmdFlags>("vmesh-partition",
                                      "Turn a placed program into the program of one rank",
                                      [](OpPassManager &passes, const SpmdFlags &flags) {
                                        addPartitioning(passes, flags.strictCollectives);
                                      });
  PassPipelineRegistration<LoweringFlags>("vmesh-to-kernels",
                                          "Turn one rank's program into kernels on buffers",
                                          [](OpPassManager &passes, const LoweringFlags &flags) {
                                            addChecks(passes, flags.implicitReplication);
                                            passes.addPass(createMakeExplicitPass());
                                            addLowering(passes, flags.gpu, flags.kernels);
                                            passes.addPass(createFitPass(flags.get(flags.gpu)));
                                          });
}

void registerPassesAndPipelines() {
  registerVMeshPasses();
  registerPhases();
  PassPipelineRegistration<SpmdFlags>("vmesh-to-spmd",
                                      "Compile to one rank's program, with comm ops",
                                      [](OpPassManager &passes, const SpmdFlags &flags) {
                                        buildSpmdPipeline(passes, flags.get());
                                      });
  PassPipelineRegistration<CpuFlags>("vmesh-to-cpu", "Compile to the LLVM dialect, for the CPU",
                                     [](OpPassManager &passes, const CpuFlags &flags) {
                                       buildSpmdPipeline(passes, flags.get());
                                       buildMemoryPipeline(passes, flags.get());
                                       buildCpuPipeline(passes, chooseVectorUnit(flags));
                                     });
  PassPipelineRegistration<CudaFlags>(
      "vmesh-to-cuda", "Compile to the LLVM dialect, with kernels for NVIDIA's GPUs",
      [](OpPassManager &passes, const CudaFlags &flags) {
        SpmdOptions options = flags.get(/*isForGpu=*/true);
        options.atomicScatter = flags.atomicScatter;
        buildSpmdPipeline(passes, options);
        buildMemoryPipeline(passes, options);
        buildCudaPipeline(passes, {{flags.architectures.begin(), flags.architectures.end()},
                                   flags.format,
                                   {flags.tf32.begin(), flags.tf32.end()},
                                   flags.atomicScatter});
      });
}

} // namespace vmesh
