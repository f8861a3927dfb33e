//===- Flags.h - The command line of vmesh-run ----------------------------===//

#pragma once

#include "llvm/Support/CommandLine.h"

namespace vmesh {

namespace cl = llvm::cl;

enum class Target : uint8_t { Cpu, Reference };
enum class Comm : uint8_t { Threads, Mpi };

struct Flags {
  cl::OptionCategory category{"vmesh-run options"};
  cl::cat shown{category};

  cl::opt<std::string> module{cl::Positional, cl::Required, cl::desc("<module.mlir>"), shown};
  cl::list<std::string> inputs{"input", cl::value_desc("file.npy"), shown,
                               cl::desc("A global array, once for each argument")};
  cl::list<std::string> outputs{"output", cl::value_desc("file.npy"), shown,
                                cl::desc("Once for each result. Without any, results are printed")};
  cl::opt<std::string> entry{"entry", cl::init("main"), cl::desc("The function to run"), shown};
  cl::opt<Target> target{
      "target", cl::init(Target::Cpu), cl::desc("What runs the module"), shown,
      cl::values(clEnumValN(Target::Cpu, "cpu", "Compiled code (the default)"),
                 clEnumValN(Target::Reference, "reference", "The interpreter, on global arrays"))};
  cl::opt<Comm> comm{"comm", cl::desc("How ranks communicate"), shown,
                     cl::values(clEnumValN(Comm::Threads, "threads", "As threads of this process"),
                                clEnumValN(Comm::Mpi, "mpi", "As processes that mpirun starts"))};
  cl::opt<std::string> cpu{"cpu", cl::init("native"), shown,
                           cl::desc("LLVM's name for the CPU to generate code for")};
  cl::opt<uint64_t> seed{"seed", cl::desc("The seed of every vmesh.key (default 0)"), shown};
  cl::opt<unsigned> repeat{"repeat", cl::value_desc("N"), shown,
                           cl::desc("Make N more calls, and print how long they take")};
  cl::opt<bool> explain{"explain", shown,
                        cl::desc("Print each rank's shards, the collectives and the fallbacks")};
  cl::opt<std::string> explainHtml{"explain-html", cl::value_desc("file.html"), shown,
                                   cl::desc("Write the same as a page, with the shards drawn")};
  cl::opt<bool> strictCollectives{
      "strict-collectives", shown,
      cl::desc("Refuse a collective that the program does not ask for")};
  cl::opt<bool> implicitReplication{
      "implicit-replication", shown,
      cl::desc("Treat every factory and argument as marked implicit_replication")};
  cl::opt<std::string> fallback{"fallback", cl::init("warn"), cl::value_desc("warn|ignore|error"),
                                cl::desc("What a fallback to a loop does"), shown};
  cl::list<std::string> libraries{"library", cl::value_desc("file.so"), shown,
                                  cl::desc("A shared library with the bodies of custom calls")};
};

} // namespace vmesh
