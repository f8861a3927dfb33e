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

def InlinePass : VMesh_Pass<"vmesh-inline"> {
  let summary = "Inline every call, and refuse recursion";
}

def CheckRulesPass : VMesh_Pass<"vmesh-check-rules"> {
  let summary = "Check the rules that span several ops";
  let description = [{
    Refuses a function on two meshes, a random op under `randomness = error`, and a value with no
    placement that meets a sharded one. Then marks every factory `implicit_replication`, so that no
    rewrite can make the check fail later.
  }];
  let options = [
    Option<"implicitReplication", "implicit-replication", "bool", "false",
           "Treat every factory and argument as marked implicit_replication">,
  ];
}

def MakeExplicitPass : VMesh_Pass<"vmesh-make-explicit"> {
  let summary = "Say with ops what sharded types, `randomness` and `local_map` say";
  let description = [{
    Folds example indices into the keys under `randomness = different`, turns each sharded result type
    into a `redistribute`, and opens each `local_map`.
  }];
}

def ToCorePass : VMesh_Pass<"vmesh-to-core"> {
  let summary = "Rewrite composites as other ops, and every op in its core form";
}

def BatchPass : VMesh_Pass<"vmesh-batch"> {
  let summary = "Replace each vmap with ops on the whole batch";
  let options = [
    Option<"fallback", "fallback", "std::string", "\"warn\"",
           "What a fallback to a loop does: warn, ignore or error">,
  ];
}

def FoldPass : VMesh_Pass<"vmesh-fold"> {
  let summary = "Canonicalize the vmesh ops, merge equal ops, and drop unused ones";
}

def UnmergeDimsPass : VMesh_Pass<"vmesh-unmerge-dims"> {
  let summary = "Run ops on the factors of a dim that a reshape has merged";
}

def ReorderSumsPass : VMesh_Pass<"vmesh-reorder-sums"> {
  let summary = "Compute sums of products in a cheaper order";
  let description = [{
    Where a product is only scaled, added, squared and summed, its sums are taken from its factors,
    and it is not built. The norm of a per-example gradient is such a sum. One that does more than
    reorder its terms becomes a `vmesh.factored_sum`.
  }];
}

def DeferRoundingPass : VMesh_Pass<"vmesh-defer-rounding"> {
  let summary = "On a mesh, add products before they are rounded to bf16, so that one collective serves all";
}

def RaisePass : VMesh_Pass<"vmesh-raise"> {
  let summary = "Form the structured ops that several others add up to";
  let description = [{
    A product with gathered matrices becomes a `ragged_contract`, and a contraction takes in the casts
    that widen its operands.
  }];
}

def DecomposeSplitsPass : VMesh_Pass<"vmesh-decompose-splits"> {
  let summary = "Decompose the structured ops whose pieces can keep a split that they cannot";
}

def PrintSignaturesPass : VMesh_Pass<"vmesh-print-signatures"> {
  let summary = "Write each op's signature on it, as the attribute `signature`";
}

def PlacePass : VMesh_Pass<"vmesh-place"> {
  let summary = "Give every value a placement, at the least total cost";
  let options = [
    Option<"hardware", "hardware", "std::string", "\"cpu\"", "The device, and any rates of its own">,
    Option<"memoryPrice", "memory-price", "double", "0",
           "The seconds that it is worth to hold one byte less at the peak">,
    Option<"keepToHints", "keep-to-hints", "bool", "false",
           "Split only what the program's own placements suggest">,
  ];
}

def CheckCopiesPass : VMesh_Pass<"vmesh-check-copies"> {
  let summary = "In a function that donates, have each rank check every index that it holds";
}

def LocalizePass : VMesh_Pass<"vmesh-localize"> {
  let summary = "Turn a placed program into the program of one rank";
}

def RefuseCollectivesPass : VMesh_Pass<"vmesh-refuse-collectives"> {
  let summary = "Refuse a collective that no sharded type, redistribute or comm op asks for";
}

def ExpandChunksPass : VMesh_Pass<"vmesh-expand-chunks"> {
  let summary = "Turn each vmap's `chunk_size` into a loop over a rank's examples, and so a product too large to store";
}

def CombineAllReducesPass : VMesh_Pass<"vmesh-combine-all-reduces"> {
  let summary = "Merge small all-reduces that do not depend on each other";
}

def ExpandSumsPass : VMesh_Pass<"vmesh-expand-sums"> {
  let summary = "In one rank's program, compute each factored sum, check it, and repair it";
  let description = [{
    The sum is taken from the factors. Where its terms cancel, or its factors are too large or too
    small for that, a loop computes it again as it is written, one tile at a time.
  }];
}

def OpenBlackBoxesPass : VMesh_Pass<"vmesh-open-black-boxes"> {
  let summary = "Inline the black boxes that are functions of the module";
}

def DecomposeStructuredPass : VMesh_Pass<"vmesh-decompose-structured"> {
  let summary = "Decompose the structured ops for which the target has no kernel";
  let description = [{
    For a GPU it first gives what NVIDIA's libraries can do to a `kernel.routine`, in whose region the op is
    then decomposed. It also cuts attention into blocks of queries, and a ragged product into tiles.
  }];
  let dependentDialects = ["::vmesh::kernel::KernelDialect"];
  let options = [
    Option<"gpu", "gpu", "bool", "false", "Ask a GPU's table of kernels, and not a CPU's">,
    Option<"kernels", "kernels", "std::string", "\"auto\"",
           "Which ops get a kernel: auto (those that gain by it), always or never">,
  ];
}

def WidenScattersPass : VMesh_Pass<"vmesh-widen-scatters"> {
  let summary = "Have scatters into f16 and bf16 accumulate in f32";
}

def NarrowUpdatesPass : VMesh_Pass<"vmesh-narrow-updates"> {
  let summary = "Make a scatter of a select that changes a few slices, so that it can run in place";
}

def HoistSquaresPass : VMesh_Pass<"vmesh-hoist-squares"> {
  let summary = "Take a variance across ranks in one reading of its input";
}

def SelectKernelsPass : VMesh_Pass<"vmesh-select-kernels"> {
  let summary = "Replace structured ops with the target's kernels for them";
  let options = [
    Option<"gpu", "gpu", "bool", "false", "Ask a GPU's table of kernels, and not a CPU's">,
    Option<"kernels", "kernels", "std::string", "\"auto\"",
           "Which ops get a kernel: auto (those that gain by it), always or never">,
  ];
}

def BufferizePass : VMesh_Pass<"vmesh-bufferize"> {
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

def ShareKernelsPass : VMesh_Pass<"vmesh-share-kernels"> {
  let summary = "On a CPU, make kernels the same that differ only in where they read and write";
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
    Option<"mathBits", "math-bits", "unsigned", "0",
           "The width of the vectors for glibc's libmvec, or 0 to call libm for each lane">,
    Option<"bf16Unit", "bf16-unit", "std::string", "\"none\"",
           "What multiplies bf16: none, pairs (AVX-512's dot products) or tiles (AMX)">,
  ];
  let dependentDialects = [
    "::vmesh::kernel::KernelDialect", "::mlir::LLVM::LLVMDialect", "::mlir::vector::VectorDialect"
  ];
}

def ConvertToLlvmPass : VMesh_Pass<"vmesh-convert-to-llvm"> {
  let summary = "Convert arith, math, cf and vectors of one dim to the LLVM dialect";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def GenerateCudaPass : VMesh_Pass<"vmesh-generate-cuda"> {
  let summary = "Turn the program around a GPU's kernels into runtime calls";
  let options = [
    ListOption<"tf32", "tf32", "std::string",
               "The ops that may round f32 operands to TF32: matmul, convolution or both">,
    Option<"anyOrder", "any-order", "bool", "false",
           "Let a library add floats in an order that differs from run to run">,
  ];
  let dependentDialects = ["::vmesh::kernel::KernelDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::scf::SCFDialect"];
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
