//===- Passes.td - Every pass, in the order of the pipeline ---------------===//

include "mlir/Pass/PassBase.td"

class VMesh_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::vmesh::kernel::KernelDialect"];
}

def SpecializePass : VMesh_Pass<"vmesh-specialize"> {
  let summary = "Give every `?` of a function its size, from the shapes of the arguments";
  let options = [
    Option<"entry", "entry", "std::string", "\"main\"", "The function">,
    ListOption<"shapes", "shapes", "std::string", "One for each argument, such as 4x8,8,scalar">,
  ];
}

def ImportPass : VMesh_Pass<"vmesh-import"> {
  let summary = "Rewrite upstream's ops as vmesh ops, and scalars as rank-0 tensors";
}

def CheckPass : VMesh_Pass<"vmesh-check"> {
  let summary = "Import, inline calls, and check the rules that span several ops";
  let description = [{
    Refuses recursion, a function on two meshes, a random op under `randomness = error`, and a value
    with no placement that meets a sharded one. Then marks every factory `implicit_replication`, so
    that no rewrite can make the check fail later.
  }];
  let options = [
    Option<"implicitReplication", "implicit-replication", "bool", "false",
           "Treat every factory and argument as marked implicit_replication">,
  ];
}

def DecomposePass : VMesh_Pass<"vmesh-decompose"> {
  let summary = "Rewrite the program in core ops";
  let description = [{
    Runs the checks, folds example indices into the keys under `randomness = different`, turns each
    sharded result type into a `redistribute`, and decomposes the composite ops. The passes up to
    propagation do this first themselves, so each can be given a source module.
  }];
}

def EliminateVmapPass : VMesh_Pass<"vmesh-eliminate-vmap"> {
  let summary = "Replace each vmap with ops on the whole batch";
  let options = [
    Option<"fallback", "fallback", "std::string", "\"warn\"",
           "What a fallback to a loop does: warn, ignore or error">,
  ];
}

def SimplifyPass : VMesh_Pass<"vmesh-simplify"> {
  let summary = "Canonicalize the vmesh ops, merge equal ops, and drop unused ones";
}

def ReassociatePass : VMesh_Pass<"vmesh-reassociate"> {
  let summary = "Compute sums of products in a cheaper order";
  let description = [{
    Where a product is only scaled, added, squared and summed, its sums are taken from its factors,
    and it is not built. The norm of a per-example gradient is such a sum. One that does more than
    reorder its terms becomes a `vmesh.factored_sum`.
  }];
}

def PrintSignaturesPass : VMesh_Pass<"vmesh-print-signatures"> {
  let summary = "Write each op's signature on it, as the attribute `signature`";
}

def PropagateShardingPass : VMesh_Pass<"vmesh-propagate-sharding"> {
  let summary = "Give every value a placement, at the least total cost";
}

def PartitionPass : VMesh_Pass<"vmesh-partition"> {
  let summary = "Turn a placed program into the program of one rank";
  let options = [
    Option<"strictCollectives", "strict-collectives", "bool", "false",
           "Refuse a collective that no sharded type, redistribute or comm op asks for">,
  ];
}

def ExpandSumsPass : VMesh_Pass<"vmesh-expand-sums"> {
  let summary = "In one rank's program, compute each factored sum, check it, and repair it";
  let description = [{
    The sum is taken from the factors. Where its terms cancel, or its factors are too large or too
    small for that, a loop computes it again as it is written, one tile at a time.
  }];
}

def ToKernelsPass : VMesh_Pass<"vmesh-to-kernels"> {
  let summary = "Fuse one rank's ops into kernels on buffers";
  let options = [
    Option<"gpu", "gpu", "bool", "false",
           "Fuse for a GPU, where reading memory costs more and waiting for a check costs much more">,
  ];
}

def MapToGpuPass : VMesh_Pass<"vmesh-map-to-gpu"> {
  let summary = "Give every kernel its threads, as a function of the gpu dialect";
  let options = [
    Option<"atomicScatter", "atomic-scatter", "bool", "false",
           "Let a scatter add floats in any order, so that its bits may differ from run to run">,
  ];
  let dependentDialects = [
    "::vmesh::kernel::KernelDialect", "::mlir::LLVM::LLVMDialect", "::mlir::gpu::GPUDialect"
  ];
}

def TileKernelsPass : VMesh_Pass<"vmesh-tile-kernels"> {
  let summary = "On a CPU, run kernels that share a large buffer one cache-sized tile at a time";
}

def PlanMemoryPass : VMesh_Pass<"vmesh-plan-memory"> {
  let summary = "Place every temporary buffer in one arena";
}

def GenerateCpuPass : VMesh_Pass<"vmesh-generate-cpu"> {
  let summary = "Turn kernels into vector code, and the program around them into runtime calls";
  let options = [
    Option<"vectorBits", "vector-bits", "unsigned", "256", "The width of a vector register">,
    Option<"vectorRegisters", "vector-registers", "unsigned", "16", "How many there are">,
    Option<"streamStores", "stream-stores", "bool", "true", "Write large results past the caches">,
  ];
  let dependentDialects = [
    "::vmesh::kernel::KernelDialect", "::mlir::LLVM::LLVMDialect", "::mlir::vector::VectorDialect"
  ];
}

def GenerateCudaPass : VMesh_Pass<"vmesh-generate-cuda"> {
  let summary = "Turn the program around a GPU's kernels into runtime calls";
  let dependentDialects = ["::vmesh::kernel::KernelDialect", "::mlir::LLVM::LLVMDialect"];
}

def AssembleCudaPass : VMesh_Pass<"vmesh-assemble-cuda"> {
  let summary = "Convert the kernels to NVVM, and give the host's code their image as a constant";
  let options = [
    Option<"format", "format", "std::string", "\"fatbin\"",
           "fatbin (cubins and PTX), ptx, or bitcode (for the emulator)">,
    ListOption<"architectures", "architectures", "std::string",
               "Those that get a cubin (default: sm_80,sm_90,sm_100)">,
  ];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"];
}
