//===- CompileFlags.h - The flags of every tool that compiles a module ----===//

#pragma once

#include "vmesh/ExecutionEngine/ObjectCode.h"

#include "llvm/Support/CommandLine.h"

namespace vmesh {

namespace cl = llvm::cl;

struct CompileFlags {
  explicit CompileFlags(StringRef title) : category(title) {}

  CompileOptions getOptions(CompileTarget target) const {
    return {.spmd = {implicitReplication, fallback, strictCollectives, keepOrder, memory, hardware,
                     /*isForGpu=*/false, kernels, atomicScatter},
            .cpu = cpu,
            .target = target,
            .cudaArchitectures = {cudaArchitectures.begin(), cudaArchitectures.end()},
            .tf32 = {tf32.begin(), tf32.end()}};
  }

  cl::OptionCategory category;
  cl::cat shown{category};

  cl::opt<std::string> module{cl::Positional, cl::Required, cl::desc("<module.mlir>"), shown};
  cl::opt<std::string> entry{"entry", cl::init("main"), cl::desc("The function to compile"), shown};
  cl::opt<std::string> cpu{"cpu", cl::init("native"), shown,
                           cl::desc("LLVM's name for the CPU to generate code for")};
  cl::list<std::string> cudaArchitectures{"cuda-arch", cl::CommaSeparated,
                                          cl::value_desc("sm_90,..."), shown,
                                          cl::desc("The GPUs to generate code for")};
  cl::opt<bool> atomicScatter{"atomic-scatter", shown,
                              cl::desc("On a GPU, let a scatter add floats in any order")};
  cl::list<std::string> tf32{"tf32", cl::CommaSeparated, cl::value_desc("matmul,convolution"),
                             shown, cl::desc("The ops in which a GPU may round f32 to TF32")};
  cl::opt<bool> strictCollectives{
      "strict-collectives", shown,
      cl::desc("Refuse a collective that the program does not ask for")};
  cl::opt<std::string> memory{"memory", cl::value_desc("1.5GiB"), shown,
                              cl::desc("The most that a rank may hold")};
  cl::opt<std::string> hardware{"hardware", cl::value_desc("h100,flops=1e15"), shown,
                                cl::desc("The device to plan for, and any rates of its own")};
  cl::opt<bool> keepOrder{"keep-order", shown,
                          cl::desc("Compute each sum of products as it is written")};
  cl::opt<std::string> kernels{"kernels", cl::init("auto"), cl::value_desc("auto|always|never"),
                               shown,
                               cl::desc("Which structured ops get the target's own kernels")};
  cl::opt<bool> implicitReplication{
      "implicit-replication", shown,
      cl::desc("Treat every factory and argument as marked implicit_replication")};
  cl::opt<std::string> fallback{"fallback", cl::init("warn"), cl::value_desc("warn|ignore|error"),
                                cl::desc("What a fallback to a loop does"), shown};
};

} // namespace vmesh
