//===- KernelOps.td - One rank's program as kernels on flat buffers -------===//

include "vmesh/Dialect/Kernel/IR/KernelBase.td"

def Kernel_LoopsOp : Kernel_Op<"loops", [IsolatedFromAbove, SingleBlock, NoTerminator]> {
  let summary = "A nest of loops around scalar code";
  let description = [{
    The region takes an index for each loop, and then the operands, which are buffers and scalars.
    The first `parallel` loops write to distinct places, and may run in any order.
  }];
  let arguments = (ins Variadic<AnyTypeOf<[Kernel_Buffer, Kernel_Scalar]>>:$inputs,
                       DenseI64ArrayAttr:$sizes, VMesh_Int:$parallel);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $sizes `parallel` `=` $parallel `with` `(` $inputs `:` type($inputs) `)` $region attr-dict
  }];
  let hasRegionVerifier = 1;
}

def Kernel_ReductionOpInterface : OpInterface<"ReductionOpInterface"> {
  let cppNamespace = "::vmesh::kernel";
  let description = "Loops in a kernel whose terms, which its first region yields, are combined.";
  let methods = [InterfaceMethod<"The loops.", "::llvm::ArrayRef<int64_t>", "getSizes">];
  let extraSharedClassDeclaration = [{
    ::mlir::Block &getTerms() { return $_op->getRegion(0).front(); }
  }];
}

def Kernel_ReduceOp
    : Kernel_Op<"reduce", [RecursiveMemoryEffects, SingleBlock, Kernel_ReductionOpInterface]> {
  let summary = "Combines, in any order, what its region yields at every index";
  let arguments = (ins VMesh_CombinerAttr:$combiner, DenseI64ArrayAttr:$sizes,
                       UnitAttr:$is_unsigned);
  let results = (outs Kernel_Scalar:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "custom<Combiner>($combiner) $sizes $region attr-dict `:` type($result)";
  let hasRegionVerifier = 1;
}

def Kernel_FoldOp : Kernel_Op<"fold", [RecursiveMemoryEffects, SingleBlock,
    Kernel_ReductionOpInterface, AllTypesMatch<["identities", "totals"]>]> {
  let summary = "On a CPU: a reduction of several values at once, such as a maximum and its index";
  let description = [{
    The first region yields the values at every index. The second takes two sets of them and yields
    one, by arithmetic that gives the same in any order, and that `identities` leave unchanged.
  }];
  let arguments = (ins DenseI64ArrayAttr:$sizes, Variadic<Kernel_Scalar>:$identities);
  let results = (outs Variadic<Kernel_Scalar>:$totals);
  let regions = (region SizedRegion<1>:$region, SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $sizes `from` `(` $identities `:` type($identities) `)` $region `by` $combiner attr-dict
  }];
  let hasRegionVerifier = 1;
}

def Kernel_YieldOp : Kernel_Op<"yield", [Pure, Terminator]> {
  let summary = "Gives the results of a region of scalar code";
  let arguments = (ins Variadic<Kernel_Scalar>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
  let hasVerifier = 1;
}

class Kernel_ElementOf<string value> : TypesMatchWith<"the element type matches the buffer's",
    "buffer", value, "::llvm::cast<::mlir::MemRefType>($_self).getElementType()">;

def Kernel_LoadOp : Kernel_Op<"load", [Kernel_ElementOf<"result">]> {
  let summary = "Reads one element";
  let arguments = (ins Arg<Kernel_Buffer, "", [MemRead]>:$buffer, I64:$position);
  let results = (outs Kernel_Scalar:$result);
  let assemblyFormat = "$buffer `[` $position `]` attr-dict `:` type($buffer)";
}

def Kernel_StoreOp : Kernel_Op<"store", [Kernel_ElementOf<"value">, HasParent<"LoopsOp">]> {
  let summary = "Writes one element, or combines a value into it, if a condition holds";
  let arguments = (ins OptionalAttr<VMesh_CombinerAttr>:$combiner, Kernel_Scalar:$value,
                       Arg<Kernel_Buffer, "", [MemRead, MemWrite]>:$buffer, I64:$position,
                       Optional<I1>:$condition, UnitAttr:$is_unsigned);
  let assemblyFormat = [{
    `` custom<OptionalCombiner>($combiner) $value `,` $buffer `[` $position `]` (`if` $condition^)?
    attr-dict `:` type($buffer)
  }];
}

def Kernel_RandomBitsOp : Kernel_Op<"random_bits", [Pure]> {
  let summary = "A vmesh.random_bits of 32 bits, of which four neighbours share their work";
  let arguments = (ins I64:$key, I64:$position);
  let results = (outs I32:$result);
  let assemblyFormat = "$key `,` $position attr-dict";
}

def Kernel_ViewOp : Kernel_Op<"view", [Pure, AllElementTypesMatch<["buffer", "result"]>]> {
  let summary = "The part of a buffer from a position on";
  let arguments = (ins Kernel_Buffer:$buffer, I64:$start);
  let results = (outs Kernel_Buffer:$result);
  let assemblyFormat = "$buffer `[` $start `]` attr-dict `:` type($buffer) `to` type($result)";
}

def Kernel_TilesOp : Kernel_Op<"tiles", [IsolatedFromAbove, SingleBlock, NoTerminator]> {
  let summary = "On a CPU: runs a sequence of kernels for each tile, with the tiles in any order";
  let description = [{
    The region takes the tile's number, and then the operands. One thread runs a whole tile, so the
    buffers that the region allocates stay in that thread's cache. Once memory is planned they are
    views of a `kernel.scratch`.
  }];
  let arguments = (ins Variadic<AnyTypeOf<[Kernel_Buffer, Kernel_Scalar]>>:$inputs,
                       VMesh_Int:$count);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$count `with` `(` $inputs `:` type($inputs) `)` $region attr-dict";
  let hasRegionVerifier = 1;
}

def Kernel_ScratchOp : Kernel_Op<"scratch", [Pure, HasParent<"TilesOp">]> {
  let summary = "Memory of the thread that runs a tile";
  let results = (outs Kernel_Buffer:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Kernel_CheckOp : Kernel_Op<"check", [HasParent<"LoopsOp">]> {
  let summary = "On a GPU: unless a condition holds, the run fails when the host next waits for it";
  let description = "In the message, `{}` stands for the greatest witness of a violation.";
  let arguments = (ins I1:$condition, I64:$witness, StrAttr:$message);
  let assemblyFormat = "$condition `,` $witness `,` $message attr-dict";
}

def Kernel_MatmulOp : Kernel_Op<"matmul", [AllElementTypesMatch<["lhs", "rhs"]>]> {
  let summary = "A batch of matrix products, of operands with any strides";
  let description = [{
    `sizes` lists the batch, row, column and depth loops, in that order, and `counts` says how many
    there are of each. The result is row-major over the batch, rows and columns. f16 or bf16 operands
    may give f32. This is what a library takes. A CPU treats it as a `kernel.contract` that fuses
    nothing.
  }];
  let arguments = (ins Kernel_Buffer:$lhs, Kernel_Buffer:$rhs, Kernel_Buffer:$out,
                       DenseI64ArrayAttr:$sizes, DenseI64ArrayAttr:$counts,
                       DenseI64ArrayAttr:$lhs_strides, DenseI64ArrayAttr:$rhs_strides);
  let assemblyFormat = "$lhs `,` $rhs `into` $out" # operandTypes;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    bool widens() { return getElementType(getLhs()) != getElementType(getOut()); }
  }];
}

def Kernel_LaunchOp : Kernel_Op<"launch"> {
  let summary = "Starts a kernel of the module's gpu.module, and says which operands it writes";
  let arguments = (ins StrAttr:$kernel, VMesh_Int:$blocks, VMesh_Int:$threads,
                       Variadic<AnyTypeOf<[Kernel_Buffer, Kernel_Scalar]>>:$inputs,
                       DenseBoolArrayAttr:$written);
  let assemblyFormat = [{
    $kernel `blocks` `=` $blocks `threads` `=` $threads `with` `(` $inputs `:` type($inputs) `)`
    attr-dict
  }];
  let hasVerifier = 1;
}

def Kernel_StatusOp : Kernel_Op<"status", [Pure]> {
  let summary = "The words on a GPU that hold the seed, and in which a failed check is recorded";
  let results = (outs Kernel_Buffer:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Kernel_CheckNumberOp : Kernel_Op<"check_number", [Pure]> {
  let summary = "The number by which a GPU kernel reports the check with this message";
  let arguments = (ins StrAttr:$message);
  let results = (outs I64:$result);
  let assemblyFormat = "$message attr-dict";
}

def Kernel_CollectiveOp : Kernel_Op<"collective"> {
  let summary = "A collective of the comm dialect";
  let arguments = (ins Kernel_Buffer:$input, Kernel_Buffer:$output, VMesh_Int:$axes,
                       TypeAttrOf<AnyRankedTensor>:$input_type,
                       OptionalAttr<VMesh_CombinerAttr>:$combiner,
                       OptionalAttr<VMesh_Int>:$split_dim, OptionalAttr<VMesh_Int>:$concat_dim,
                       OptionalAttr<VMesh_Int>:$root, OptionalAttr<VMesh_Int>:$shift);
  let assemblyFormat = "$input `into` $output" # operandTypes;
  let hasVerifier = 1;
}

def Kernel_MessageOp : Kernel_Op<"message"> {
  let summary = "A comm.send, or a comm.recv";
  let arguments = (ins Kernel_Buffer:$buffer, I64:$peer, UnitAttr:$is_send, VMesh_Int:$axes,
                       VMesh_Int:$tag, TypeAttrOf<AnyRankedTensor>:$message_type);
  let assemblyFormat = "$buffer `,` $peer attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def Kernel_ScanOp : Kernel_Op<"scan"> {
  let summary = "A vmesh.scan";
  let arguments = (ins Kernel_Buffer:$input, Kernel_Buffer:$output, VMesh_CombinerAttr:$combiner,
                       VMesh_Int:$dim, TypeAttrOf<AnyRankedTensor>:$input_type);
  let assemblyFormat = "$input `into` $output" # operandTypes;
  let hasVerifier = 1;
}

def Kernel_SortOp : Kernel_Op<"sort"> {
  let summary = "A vmesh.sort_by";
  let description = [{
    Labels that are the buffer of the sorted ones stand for the indices. On a CPU, an integer `skipped`
    says that nothing reads so many at the start of a line.
  }];
  let arguments = (ins Kernel_Buffer:$keys, Kernel_Buffer:$labels, Kernel_Buffer:$sorted_keys,
                       Kernel_Buffer:$sorted_labels, VMesh_Int:$dim, VMesh_Int:$kept,
                       UnitAttr:$descending, TypeAttrOf<AnyRankedTensor>:$input_type);
  let assemblyFormat = "$keys `,` $labels `into` $sorted_keys `,` $sorted_labels" # operandTypes;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kSkippedAttr = "skipped";
    int64_t getSkipped() {
      auto count = (*this)->getAttrOfType<::mlir::IntegerAttr>(kSkippedAttr);
      return count ? count.getValue().trySExtValue().value_or(-1) : 0;
    }
  }];
}

def Kernel_IsRunningOp : Kernel_Op<"is_running"> {
  let summary = "False once any rank has failed. Kernels are then skipped, so a loop must ask";
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Kernel_CallOp : Kernel_Op<"call"> {
  let summary = "Calls the C symbol of a custom_call, with buffers for its operands and results";
  let arguments = (ins StrAttr:$symbol, Variadic<Kernel_Buffer>:$buffers,
                       TypeAttrOf<FunctionType>:$callee_type);
  let assemblyFormat = "$symbol `(` $buffers `)` attr-dict (`:` type($buffers)^)?";
  let hasVerifier = 1;
}

def Kernel_FailOp : Kernel_Op<"fail"> {
  let summary = "Stops the run, with a message in which `{}` stands for the witness";
  let arguments = (ins StrAttr:$message, I64:$witness);
  let assemblyFormat = "$message `,` $witness attr-dict";
}

def Kernel_SeedOp : Kernel_Op<"seed", [Pure]> {
  let summary = "The seed of the run";
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

def Kernel_RankOp : Kernel_Op<"rank", [Pure]> {
  let summary = "This rank's number in its group along a set of axes";
  let arguments = (ins VMesh_Int:$axes);
  let results = (outs I64:$result);
  let assemblyFormat = "$axes attr-dict";
}

def Kernel_MarkOp : Kernel_Op<"mark"> {
  let summary = "Waits for the work before it, and notes the time for a profile";
  let arguments = (ins VMesh_Int:$step);
  let assemblyFormat = "$step attr-dict";
}
