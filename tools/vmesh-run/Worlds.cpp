//===- Worlds.cpp - The world that the flags ask for ----------------------===//

#include "Worlds.h"

#include "vmesh/Emulator/Emulator.h"
#include "vmesh/Runtime/CudaWorld.h"

namespace vmesh {

Status checkWorldFlags(const Flags &flags) {
  if (flags.target == Target::Reference && flags.comm != Comm::Threads)
    return Error{"the reference runs the global program in one process; drop --comm"};
  if (flags.target == Target::Cpu && flags.comm == Comm::Nccl)
    return Error{"NCCL connects GPUs; pass --target cuda, or choose another --comm"};
  if (flags.target == Target::CudaEmulated && flags.comm == Comm::Nccl && usesProcesses(flags))
    return Error{"the emulator's NCCL stays within one process; pass --comm mpi"};
  if (flags.traffic && flags.target != Target::CudaEmulated)
    return Error{"only the emulator counts for --traffic; pass --target cuda-emulated"};
  return {};
}

bool usesProcesses(const Flags &flags) {
  // Open MPI's mpirun, MPICH's, any launcher with PMIx, and srun.
  constexpr std::array kSigns = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK",
                                 "SLURM_STEP_NUM_TASKS"};
  return flags.comm == Comm::Mpi ||
         (flags.comm == Comm::Nccl &&
          llvm::any_of(kSigns, [](auto *name) { return std::getenv(name); }));
}

CompileTarget getCompileTarget(const Flags &flags) {
  if (flags.target == Target::CudaEmulated)
    return CompileTarget::CudaEmulated;
  return flags.target == Target::Cuda ? CompileTarget::Cuda : CompileTarget::Cpu;
}

Result<std::unique_ptr<rt::World>> createWorld(const Flags &flags, const Processes &processes,
                                               const MeshShape &mesh) {
  bool isCpu = flags.target == Target::Cpu;
  rt::CudaOptions options;
  if (flags.comm.getNumOccurrences() > 0)
    options.comm = flags.comm == Comm::Nccl ? rt::CudaComm::Nccl : rt::CudaComm::Copies;
  if (flags.target == Target::CudaEmulated)
    options.platform = emu::getPlatform();
  if (!usesProcesses(flags))
    return isCpu ? rt::createThreadWorld(mesh) : rt::createCudaWorld(mesh, options);
  Result<std::unique_ptr<rt::Transport>> hosts = processes.createTransport(mesh);
  if (!hosts)
    return hosts.getError();
  return isCpu ? rt::createCpuWorld(std::move(*hosts))
               : rt::createCudaWorld(std::move(*hosts), options);
}

} // namespace vmesh
