//===- VMeshBase.td - The dialect, its type and its attributes ------------===//

#ifndef VMESH_DIALECT_VMESH_IR_VMESHBASE_TD
#define VMESH_DIALECT_VMESH_IR_VMESHBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinTypeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "vmesh/Dialect/VMesh/IR/GroupInterface.td"
include "vmesh/Interfaces/OpInterfaces.td"

def VMesh_Dialect : Dialect {
  let name = "vmesh";
  let cppNamespace = "::vmesh";
  let summary = "Batched, sharded tensors";
  let description = [{
    Ops on global tensors, with value semantics. Any operand or result may have a builtin `tensor`
    type, whose placement is still open, or a `!vmesh.tensor` type, which fixes it.

    **Rationale.** Batching and sharding are both derived from one signature for each op, so every op is
    a pure function of whole tensors, and a placement is part of a type and never of an op. An op is one
    of three kinds. A *composite* is a shorthand, and is gone before batching. A *structured* op stays
    whole for a target's kernels, and has a decomposition for every other case. The rest are *core*. An
    op is structured only if its pieces hide something that a target needs, such as a score matrix that
    need not exist. There are no layouts, no aliasing and no shapes that depend on data: each would need
    a rule in every op. Folding only removes work, and never reorders a float sum.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"
  ];
  let extraClassDeclaration = [{
    void registerTypesAndAttributes();
  }];
}

def VMesh_ShardedTensorType : TypeDef<VMesh_Dialect, "ShardedTensor",
    [ShapedTypeInterface]> {
  let mnemonic = "tensor";
  let summary = "A global shape, with one placement for each axis of a mesh";
  let description = [{
    ```mlir
    !vmesh.tensor<6x16xi64, @mesh, [shard(0), replicate]>
    ```
    A placement is `shard(dim)`, `replicate` or `partial(sum|avg|max|min|prod)`.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape, "::mlir::Type":$elementType,
                        "::mlir::FlatSymbolRefAttr":$mesh,
                        ArrayRefParameter<"::vmesh::Placement">:$placements);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::mlir::Type":$like, "::mlir::FlatSymbolRefAttr":$mesh,
                                        "::llvm::ArrayRef<Placement>":$placements), [{
      auto shaped = ::llvm::cast<::mlir::ShapedType>(like);
      return $_get(like.getContext(), shaped.getShape(), shaped.getElementType(), mesh, placements);
    }]>
  ];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    bool hasRank() const { return true; }
    /// Placements belong to a shape, so a type with a new shape is a builtin tensor.
    ::mlir::ShapedType cloneWith(std::optional<::llvm::ArrayRef<int64_t>> shape,
                                 ::mlir::Type elementType) const;
  }];
}

def VMesh_CombinerAttr : AttrDef<VMesh_Dialect, "Combiner"> {
  let mnemonic = "combiner";
  let summary = "sum, avg, max, min or prod";
  let parameters = (ins "::vmesh::Combiner":$value);
  let assemblyFormat = "`<` custom<CombinerName>($value) `>`";
  let returnType = "::vmesh::Combiner";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::vmesh::CombinerAttr::get($_builder.getContext(), $0)";
}

def VMesh_PlacementsAttr : AttrDef<VMesh_Dialect, "Placements"> {
  let mnemonic = "placements";
  let summary = "a list of placements";
  let parameters = (ins ArrayRefParameter<"::vmesh::Placement">:$value);
  let assemblyFormat = "`<` custom<PlacementList>($value) `>`";
  let returnType = "::llvm::ArrayRef<::vmesh::Placement>";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::vmesh::PlacementsAttr::get($_builder.getContext(), $0)";
}

def VMesh_Randomness : I32EnumAttr<"Randomness", "error, same or different", [
    I32EnumAttrCase<"Error", 0, "error">, I32EnumAttrCase<"Same", 1, "same">,
    I32EnumAttrCase<"Different", 2, "different">]> {
  let cppNamespace = "::vmesh";
}

def VMesh_Predicate : I32EnumAttr<"Predicate", "eq, ne, lt, le, gt or ge", [
    I32EnumAttrCase<"Eq", 0, "eq">, I32EnumAttrCase<"Ne", 1, "ne">, I32EnumAttrCase<"Lt", 2, "lt">,
    I32EnumAttrCase<"Le", 3, "le">, I32EnumAttrCase<"Gt", 4, "gt">,
    I32EnumAttrCase<"Ge", 5, "ge">]> {
  let cppNamespace = "::vmesh";
}

def VMesh_Number : AnyAttrOf<[I64Attr, UI64Attr, F64Attr], "a number">;
class VMesh_Real<string default> : DefaultValuedOptionalAttr<F64Attr, default> {
  let returnType = "double";
  let convertFromStorage = "$_self.getValueAsDouble()";
}
def VMesh_Int : TypedSignlessIntegerAttrBase<I64, "int64_t", "an integer"> {
  let convertFromStorage = "$_self.getInt()";
}
class VMesh_IntOr<string default> : DefaultValuedAttr<VMesh_Int, default>;

def VMesh_IsTensor
    : CPred<"::llvm::isa<::mlir::RankedTensorType, ::vmesh::ShardedTensorType>($_self)">;
class VMesh_TensorOf<string check, string what>
    : Type<And<[VMesh_IsTensor,
                CPred<!subst("$e", "::llvm::cast<::mlir::ShapedType>($_self).getElementType()",
                             check)>]>, what, "::mlir::ShapedType">;
def VMesh_Tensor : Type<VMesh_IsTensor, "a tensor", "::mlir::ShapedType">;
def VMesh_Floats : VMesh_TensorOf<"$e.isFloat()", "a tensor of floats">;
def VMesh_Numbers : VMesh_TensorOf<"!$e.isInteger(1)", "a tensor of numbers">;
def VMesh_Complexes
    : VMesh_TensorOf<"::llvm::isa<::mlir::ComplexType>($e)", "a tensor of complex numbers">;
def VMesh_Inexact
    : VMesh_TensorOf<"::vmesh::getPartType($e).isFloat()", "a tensor of floats or complex numbers">;
def VMesh_Ordered : VMesh_TensorOf<"!::llvm::isa<::mlir::ComplexType>($e)",
                                   "a tensor of real numbers or booleans">;
def VMesh_Reals : VMesh_TensorOf<"(!$e.isInteger(1) && !::llvm::isa<::mlir::ComplexType>($e))",
                                 "a tensor of real numbers">;
def VMesh_Bits : VMesh_TensorOf<"$e.isInteger()", "a tensor of integers or booleans">;
def VMesh_Integers : VMesh_TensorOf<"($e.isInteger() && !$e.isInteger(1))", "a tensor of integers">;
def VMesh_Booleans : VMesh_TensorOf<"$e.isInteger(1)", "a tensor of i1">;
def VMesh_I64s : VMesh_TensorOf<"$e.isSignlessInteger(64)", "a tensor of i64">;
def VMesh_Keys : VMesh_TensorOf<"$e.isUnsignedInteger(64)", "a tensor of keys (ui64)">;
def VMesh_Key : Type<CPred<"$_self == ::vmesh::getKeyType($_self.getContext())">,
                     "a key (tensor<ui64>)", "::mlir::ShapedType">,
                BuildableType<"::vmesh::getKeyType($_builder.getContext())">;

class VMesh_IsPartOf<string part, string whole>
    : PredOpTrait<"the elements of '" # part # "' are of the type of the parts of '" # whole # "'",
                  CPred<"::vmesh::getElementType($" # part # ") == "
                        # "::vmesh::getPartType(::vmesh::getElementType($" # whole # "))">>;

// Checks the limits on every tensor type of the op, and that all fit one mesh.
def VMesh_ValidTensors : NativeOpTrait<"ValidTensors"> {
  let cppNamespace = "::vmesh";
}

class VMesh_Op<string mnemonic, list<Trait> traits = []>
    : Op<VMesh_Dialect, mnemonic, traits # [VMesh_ValidTensors]> {
  // The usual end of an assembly format.
  string functionalType = " attr-dict `:` functional-type(operands, results)";
}

// `hooks` lists which of "rebuild" and "localize" the op defines.
class VMesh_Signature<list<string> hooks = []>
    : DeclareOpInterfaceMethods<SignatureOpInterface, hooks>;
def VMesh_Elemental : DeclareOpInterfaceMethods<ElementalOpInterface>;
def VMesh_InfersSizes : DeclareOpInterfaceMethods<SizeOpInterface>;
def VMesh_View : DeclareOpInterfaceMethods<ViewOpInterface>;
// `hooks` lists which of "mayUnmerge" and "unmerge" the op defines.
class VMesh_Unmerges<list<string> hooks = ["unmerge"]>
    : DeclareOpInterfaceMethods<UnmergeOpInterface, hooks>;
// The same for "getRole" and "getBounds".
class VMesh_Algebra<list<string> hooks> : DeclareOpInterfaceMethods<AlgebraOpInterface, hooks>;
def VMesh_Structured : DeclareOpInterfaceMethods<StructuredOpInterface>;
// An op that is core in one form, and is rewritten into that form from its others.
def VMesh_HasCoreForm : DeclareOpInterfaceMethods<CoreFormOpInterface, ["lacksCoreForm"]>;

// An op that can fail at run time, unless it is `unchecked`. The failure is its one effect, which
// keeps every pass from dropping it or moving it.
def VMesh_FailsUnlessUnchecked : DeclareOpInterfaceMethods<MemoryEffectsOpInterface>;

// An op that is only a shorthand for others. Its signature serves to check its shapes.
class VMesh_CompositeOp<string mnemonic, list<Trait> traits = []>
    : VMesh_Op<mnemonic, traits # [VMesh_Signature<>,
                                   DeclareOpInterfaceMethods<CoreFormOpInterface>]> {
  let hasVerifier = 1;
}

// An op that stays whole until a target has seen it. Its description numbers its constraints, and
// `name_c2` marks both the check of the second and its test.
class VMesh_StructuredOp<string mnemonic, list<Trait> traits = [], list<string> hooks = ["rebuild"]>
    : VMesh_Op<mnemonic, traits # [Pure, VMesh_Signature<hooks>, VMesh_Structured]> {
  let hasVerifier = 1;
}

#endif
