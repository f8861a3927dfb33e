//===- StructuredKernelOps.td - A target's own kernels for structured ops -===//

include "vmesh/Dialect/Kernel/IR/KernelBase.td"

def Kernel_Layouts : TypedArrayAttrBase<DenseI64ArrayAttr, "a list of layouts">;

def Kernel_OnBuffersOp
    : Kernel_Op<"on_buffers", [Pure, IsolatedFromAbove, SingleBlock, NoTerminator]> {
  let summary = "Computes tensors by running kernels on their buffers";
  let description = [{
    What a structured op becomes when a target has a kernel for it. The region takes a buffer for
    each operand and then for each result, and fills those of the results. Its function has the
    attribute `kernel.selected`. The buffer of a complex tensor holds pairs.
  }];
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$inputs);
  let results = (outs Variadic<AnyStaticShapeTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "` ` `(` $inputs `)` $region attr-dict `:` functional-type(operands, results)";
  let hasRegionVerifier = 1;
}

def Kernel_EndOp : Kernel_Op<"end", [Pure, Terminator, ParentOneOf<["RoutineOp", "LibraryOp"]>]> {
  let summary = "Ends the region that stands in for a library, and gives any results";
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Kernel_RoutineOp : Kernel_Op<"routine", [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "On a GPU: what one of NVIDIA's libraries can do, with a region that does the same";
  let description = [{
    `Base/Routines.h` lists the names, with their tensors and options. The region takes the operands.
  }];
  let arguments = (ins StrAttr:$routine, DenseF64ArrayAttr:$options,
                       Variadic<AnyStaticShapeTensor>:$inputs, F64Attr:$flops);
  let results = (outs Variadic<AnyStaticShapeTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $routine $options `(` $inputs `)` `or` $region attr-dict `:` functional-type($inputs, results)
  }];
  let hasRegionVerifier = 1;
}

def Kernel_LibraryOp : Kernel_Op<"library", [SingleBlock]> {
  let summary = "A kernel.routine on buffers. Its kernels run if the library is missing or refuses";
  let arguments = (ins StrAttr:$routine, DenseF64ArrayAttr:$options, Variadic<Kernel_Buffer>:$buffers,
                       TypeAttrOf<FunctionType>:$callee_type, F64Attr:$flops);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$routine $options `(` $buffers `:` type($buffers) `)` `or` $region attr-dict";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    RoutineCall getCall();
  }];
}

def Kernel_ContractOp
    : Kernel_Op<"contract", [IsolatedFromAbove, SingleBlock, AttrSizedOperandSegments]> {
  let summary = "On a CPU: a batch of matrix products, with what feeds it and what follows it";
  let description = [{
    `sizes` lists the batch, row, column and depth loops, in that order, and `counts` says how many
    there are of each. Each buffer but `starts` has a layout, which is an offset and then a stride for
    each loop. The windows of a convolution are strides that overlap.

    The first region makes an element of the left operand from one of each `lhs` buffer, and the
    second does so for the right. Both yield the type of the sums, f32 or f64. The third makes an
    element of `out` from a sum and one of each `extras` buffer. With `accumulates` it yields the sum
    as it is, which is added to `out`, and different rows and columns may then lead to one place.

    With `in_bf16`, both regions yield only numbers that bf16 holds, so a unit for that type may multiply
    them. With `upper`, the elements whose column is before their row may be left as anything.

    With `starts`, the one loop of group `ragged`, which is 1 for the rows or 3 for the depth, runs
    from `starts[i]` to `starts[i + 1]` for matrix `i`.
  }];
  let arguments = (ins Variadic<Kernel_Buffer>:$lhs, Variadic<Kernel_Buffer>:$rhs,
                       Variadic<Kernel_Buffer>:$extras, Kernel_Buffer:$out,
                       Optional<Kernel_Buffer>:$starts, DenseI64ArrayAttr:$sizes,
                       DenseI64ArrayAttr:$counts, Kernel_Layouts:$layouts, UnitAttr:$accumulates,
                       VMesh_IntOr<"0">:$ragged, UnitAttr:$in_bf16, UnitAttr:$upper);
  let regions = (region SizedRegion<1>:$lhs_region, SizedRegion<1>:$rhs_region,
                        SizedRegion<1>:$out_region);
  let assemblyFormat = [{
    `lhs` `(` $lhs `:` type($lhs) `)` $lhs_region `rhs` `(` $rhs `:` type($rhs) `)` $rhs_region
    `into` `(` $out `:` type($out) `)` (`with` `(` $extras^ `:` type($extras) `)`)? $out_region
    (`starts` `(` $starts^ `:` type($starts) `)`)? attr-dict
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    enum Group : uint8_t { Batch, Rows, Columns, Depth };
    /// Replaces every kernel.matmul in `root` with one of these.
    static void replaceMatmuls(::mlir::Operation *root);
    /// Gives the three regions the code that only converts between stored types and `sum`.
    void fillPlainRegions(::mlir::Type sum);
    ::mlir::Type getSumType() { return getOutRegion().getArgument(0).getType(); }
    /// Whether the sums are stored as they are.
    bool storesSums();
  }];
}

def Kernel_AttentionOp : Kernel_Op<"attention", [AttrSizedOperandSegments]> {
  let summary = "On a CPU: a vmesh.attention, or with `saved`, a vmesh.attention_grad";
  let description = [{
    `sizes` lists the batch loops, and then the queries, the keys, and the widths of a key and of a
    value. Each buffer that is read has a layout, which is an offset and then a stride for each of
    those. `saved` is the result's gradient, the peak, the log of the total, and delta. The three
    outputs are row-major, and f32 or f64.
  }];
  let arguments = (ins Kernel_Buffer:$query, Kernel_Buffer:$key, Kernel_Buffer:$value,
                       Variadic<Kernel_Buffer>:$saved, Optional<Kernel_Buffer>:$mask,
                       Optional<Kernel_Buffer>:$limits, Optional<Kernel_Buffer>:$seeds,
                       Variadic<Kernel_Buffer>:$outputs, DenseI64ArrayAttr:$sizes,
                       Kernel_Layouts:$layouts, F64Attr:$scale, F64Attr:$dropout);
  let assemblyFormat = [{
    $query `,` $key `,` $value `:` type($query) `,` type($key) `,` type($value)
    oilist(`saved` `(` $saved `:` type($saved) `)` | `mask` `(` $mask `:` type($mask) `)` |
           `limits` `(` $limits `:` type($limits) `)` | `seeds` `(` $seeds `:` type($seeds) `)`)
    `into` `(` $outputs `:` type($outputs) `)` attr-dict
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The most that the two widths may add up to, which a thread's scratch memory has room for.
    static constexpr int64_t kMostWidth = 1024;
  }];
}

def Kernel_FftOp : Kernel_Op<"fft", [AllElementTypesMatch<["input", "output"]>]> {
  let summary = "On a CPU: a vmesh.fft";
  let description = [{
    `sizes` is the shape of the input around the dim, as outer, length and inner. The output holds `count`
    pairs along it, and the input pairs too unless it is `real`.
  }];
  let arguments = (ins Kernel_Buffer:$input, Kernel_Buffer:$output, DenseI64ArrayAttr:$sizes,
                       VMesh_Int:$length, VMesh_Int:$count, UnitAttr:$real, UnitAttr:$inverse);
  let assemblyFormat = "$input `into` $output" # operandTypes;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Whether a thread's scratch memory has room for a vector of such lines, and no factor is long.
    static bool takes(int64_t length, bool isReal);
  }];
}

def Kernel_MatricesOp : Kernel_Op<"matrices", [AttrSizedOperandSegments]> {
  let summary = "On a CPU: a vmesh.cholesky, lu, qr or triangular_solve, as `routine` names it";
  let description = [{
    `sizes` is the batch, and the rows and columns of the first input. For a solve those are the right-hand
    sides, and the second input is the triangles. Each input has a layout, which is an offset and then a
    stride for each of the three. The outputs are row-major.
  }];
  let arguments = (ins StrAttr:$routine, Variadic<Kernel_Buffer>:$inputs,
                       Variadic<Kernel_Buffer>:$outputs, DenseI64ArrayAttr:$sizes,
                       Kernel_Layouts:$layouts, UnitAttr:$upper, UnitAttr:$unit);
  let assemblyFormat = [{
    $routine `(` $inputs `:` type($inputs) `)` `into` `(` $outputs `:` type($outputs) `)` attr-dict
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// In the order of rt::MatrixRoutine.
    static constexpr std::array<::llvm::StringRef, 4> kRoutines = {"cholesky", "lu", "qr",
                                                                   "triangular_solve"};
    /// A pivot is counted in the matrix's own type.
    static constexpr int64_t kMostRows = 1 << 24;
  }];
}
