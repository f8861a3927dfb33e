//===- Flags.h - The command line of vmesh-run ----------------------------===//

#pragma once

#include "CompileFlags.h"

namespace vmesh {

enum class Target : uint8_t { Cpu, Cuda, CudaEmulated, Reference };
enum class Comm : uint8_t { Threads, Mpi, Nccl };

struct Flags : CompileFlags {
  Flags() : CompileFlags("vmesh-run options") {}

  cl::list<std::string> inputs{"input", cl::value_desc("file.npy"), shown,
                               cl::desc("A global array, once for each argument")};
  cl::list<std::string> outputs{"output", cl::value_desc("file.npy"), shown,
                                cl::desc("Once for each result. Without any, results are printed")};
  cl::opt<Target> target{
      "target", cl::init(Target::Cpu), cl::desc("What runs the module"), shown,
      cl::values(clEnumValN(Target::Cpu, "cpu", "Compiled code (the default)"),
                 clEnumValN(Target::Cuda, "cuda", "NVIDIA's GPUs"),
                 clEnumValN(Target::CudaEmulated, "cuda-emulated", "The same kernels, on the CPU"),
                 clEnumValN(Target::Reference, "reference", "The interpreter, on global arrays"))};
  cl::opt<Comm> comm{"comm", cl::desc("How ranks communicate"), shown,
                     cl::values(clEnumValN(Comm::Threads, "threads", "As threads of this process"),
                                clEnumValN(Comm::Mpi, "mpi", "As processes that mpirun starts"),
                                clEnumValN(Comm::Nccl, "nccl", "By NCCL, with a GPU for each"))};
  cl::opt<uint64_t> seed{"seed", cl::desc("The seed of every vmesh.key (default 0)"), shown};
  cl::opt<unsigned> repeat{"repeat", cl::value_desc("N"), shown,
                           cl::desc("Make N more calls, and print how long they take")};
  cl::opt<bool> traffic{"traffic", shown,
                        cl::desc("Print the emulator's counts of launches and bytes")};
  cl::opt<bool> explain{"explain", shown,
                        cl::desc("Print each rank's shards, the collectives and the fallbacks")};
  cl::opt<std::string> explainHtml{"explain-html", cl::value_desc("file.html"), shown,
                                   cl::desc("Write the same as a page, with the shards drawn")};
  cl::list<std::string> libraries{"library", cl::value_desc("file.so"), shown,
                                  cl::desc("A shared library with the bodies of custom calls")};
};

} // namespace vmesh
