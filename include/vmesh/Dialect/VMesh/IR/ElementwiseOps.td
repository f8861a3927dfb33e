//===- ElementwiseOps.td - Ops that work on each element alone ------------===//
//
// Operands broadcast as in NumPy, and have one element type. Where all types are the same the op
// is written with one, and otherwise with a function type.
//
//===----------------------------------------------------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

// No input may give poison or a trap: kernels also run on padding, which holds arbitrary bits.
class VMesh_Computes<code body> {
  // The body of `computeScalar(b, x)`. If it is empty, that is in ScalarSemantics.cpp.
  code scalar = body;
}
class VMesh_SameAs<string upstream> : VMesh_Computes<
    "return " # upstream # "::create(b, x.back().getType(), x, ArrayRef<NamedAttribute>());">;
class VMesh_Combines<string combiner> : VMesh_Computes<
    "return scalar::combine(b, Combiner::" # combiner
    # ", scalar::isUnsigned(getElementType(*this)), x[0], x[1]);">;

// `linear` lists the sets of operands in which the op is jointly linear.
class VMesh_ElementwiseOp<string mnemonic, string text, dag ins_, list<string> names, Type out,
                          string cost, list<Trait> traits = [], string linear = "",
                          Trait effects = Pure>
    : VMesh_Op<mnemonic,
               traits # [effects, VMesh_Signature<>, VMesh_Elemental, VMesh_HasCoreForm,
                         VMesh_Unmerges<[]>, VMesh_Algebra<["getRole", "getBounds"]>,
                         DeclareOpInterfaceMethods<ElementwiseOpInterface>]>,
      VMesh_Computes<""> {
  // What algebra may know: a Role, and an expression for the Bounds, in which `x(0)` is operand 0's.
  string role = "None";
  code bounds = "{}";

  let summary = text;
  let arguments = ins_;
  let results = (outs out:$result);
  string operandFormat = !interleave(!foreach(name, names, "$" # name), " `,` ");
  string typeFormat = " attr-dict `:` custom<ElementwiseType>(type($result), "
                      # !interleave(!foreach(name, names, "type($" # name # ")"), ", ") # ")";
  let assemblyFormat = operandFormat # typeFormat;
  let hasVerifier = 1;
  code coreForm = [{
    bool $cppClass::lacksCoreForm() { return elementwise::broadcasts(*this); }
    ::llvm::SmallVector<::mlir::Value> $cppClass::toCoreForm(Builder &builder) {
      return {elementwise::broadcastOperands(builder, *this)->getResult(0)};
    }
  }];
  let extraClassDefinition = coreForm # [{
    ::llvm::LogicalResult $cppClass::verify() { return elementwise::verify(*this); }
    Signature $cppClass::getSignature() { return elementwise::getSignature(*this, {}] # linear # [{}); }
    ElementCost $cppClass::getElementCost() { return ElementCost::}] # cost # [{; }
    ::mlir::Value $cppClass::emitElement(ElementEmitter &emitter, ::mlir::ValueRange index) {
      return elementwise::emit(*this, emitter, index);
    }
    Role $cppClass::getRole() { return Role::}] # role # [{; }
    Bounds $cppClass::getBounds(BoundsOf of) {
      [[maybe_unused]] auto x = [&](unsigned operand) { return of((*this)->getOperand(operand)); };
      return }] # bounds # [{;
    }
  }] # !if(!empty(scalar), "",
           "Value $cppClass::computeScalar(Builder &b, ValueRange x) { " # scalar # " }");
}

class VMesh_UnaryOp<string mnemonic, string text, Type type, string cost, string linear = "">
    : VMesh_ElementwiseOp<mnemonic, text, (ins type:$input), ["input"], type, cost,
                          [SameOperandsAndResultElementType], linear>;
class VMesh_BinaryOp<string mnemonic, string text, Type type, string cost, string linear = "">
    : VMesh_ElementwiseOp<mnemonic, text, (ins type:$lhs, type:$rhs), ["lhs", "rhs"], type,
                          cost, [SameOperandsAndResultElementType], linear>;
class VMesh_MathOp<string mnemonic, string text>
    : VMesh_UnaryOp<mnemonic, text, VMesh_Floats, "Expensive">;

def VMesh_AddOp : VMesh_BinaryOp<"add", "lhs + rhs", VMesh_Tensor, "Cheap", "{0, 1}">,
    VMesh_Combines<"Sum"> {
  let role = "Add";
  let bounds = "x(0) + x(1)";
}
def VMesh_SubOp : VMesh_BinaryOp<"sub", "lhs - rhs", VMesh_Numbers, "Cheap", "{0, 1}"> {
  let bounds = "x(0) + -x(1)";
}
def VMesh_MaxOp : VMesh_BinaryOp<"max", "The greater, or NaN if either is", VMesh_Ordered, "Cheap">,
    VMesh_Combines<"Max"> {
  let bounds = "x(0).max(x(1))";
}
def VMesh_MinOp : VMesh_BinaryOp<"min", "The lesser, or NaN if either is", VMesh_Ordered, "Cheap">,
    VMesh_Combines<"Min"> {
  let bounds = "-(-x(0)).max(-x(1))";
}
def VMesh_Atan2Op : VMesh_BinaryOp<"atan2", "The angle of (rhs, lhs)", VMesh_Floats, "Expensive">,
    VMesh_SameAs<"math::Atan2Op">;
def VMesh_FmodOp
    : VMesh_BinaryOp<"fmod", "The exact remainder, with the sign of lhs", VMesh_Floats, "Expensive">,
      VMesh_SameAs<"arith::RemFOp">;
def VMesh_CopySignOp
    : VMesh_BinaryOp<"copysign", "lhs with the sign bit of rhs", VMesh_Floats, "Cheap">,
    VMesh_SameAs<"math::CopySignOp">;
def VMesh_AndOp : VMesh_BinaryOp<"and", "Bitwise and", VMesh_Bits, "Cheap">,
    VMesh_SameAs<"arith::AndIOp">;
def VMesh_OrOp : VMesh_BinaryOp<"or", "Bitwise or", VMesh_Bits, "Cheap">,
    VMesh_SameAs<"arith::OrIOp">;
def VMesh_XorOp : VMesh_BinaryOp<"xor", "Bitwise exclusive or", VMesh_Bits, "Cheap">,
    VMesh_SameAs<"arith::XOrIOp">;
def VMesh_ShiftLeftOp : VMesh_BinaryOp<"shift_left",
    "lhs << rhs. A count outside the width shifts every bit out", VMesh_Integers, "Cheap">;
def VMesh_ShiftRightOp : VMesh_BinaryOp<"shift_right",
    "lhs >> rhs, keeping the sign. A count outside the width shifts every bit out",
    VMesh_Integers, "Cheap">;

class VMesh_IntegerDivisionOp<string mnemonic, string text>
    : VMesh_ElementwiseOp<mnemonic, text,
                          (ins VMesh_Integers:$lhs, VMesh_Integers:$rhs, UnitAttr:$unchecked),
                          ["lhs", "rhs"], VMesh_Integers, "Expensive",
                          [SameOperandsAndResultElementType], "", VMesh_FailsUnlessUnchecked> {
  let description = "A zero divisor is an error. With `unchecked` it gives zero.";
  let coreForm = [{
    void $cppClass::getEffects(Effects &effects) { addFailure(*this, effects); }
    bool $cppClass::lacksCoreForm() { return !getUnchecked() || elementwise::broadcasts(*this); }
    ::llvm::SmallVector<::mlir::Value> $cppClass::toCoreForm(Builder &builder) {
      auto core = ::llvm::cast<$cppClass>(elementwise::broadcastOperands(builder, *this));
      if (!getUnchecked())
        elementwise::checkDivisor(builder, core);
      core.setUnchecked(true);
      return {core};
    }
  }];
}
def VMesh_FloorDivOp : VMesh_IntegerDivisionOp<"floor_div", "lhs / rhs, rounded down">;
def VMesh_RemainderOp
    : VMesh_IntegerDivisionOp<"remainder", "What floor_div leaves, with the sign of rhs">;

def VMesh_NegOp : VMesh_UnaryOp<"neg", "-x", VMesh_Numbers, "Cheap", "{0}"> {
  let role = "Negate";
  let bounds = "-x(0)";
}
def VMesh_NotOp : VMesh_UnaryOp<"not", "Bitwise not", VMesh_Bits, "Cheap">;
def VMesh_FloorOp : VMesh_UnaryOp<"floor", "Rounds down", VMesh_Floats, "Cheap">,
    VMesh_SameAs<"math::FloorOp">;
def VMesh_CeilOp : VMesh_UnaryOp<"ceil", "Rounds up", VMesh_Floats, "Cheap">,
    VMesh_SameAs<"math::CeilOp">;
def VMesh_TruncOp : VMesh_UnaryOp<"trunc", "Rounds toward zero", VMesh_Floats, "Cheap">,
    VMesh_SameAs<"math::TruncOp">;
def VMesh_RoundOp : VMesh_UnaryOp<"round", "Rounds to nearest, ties to even", VMesh_Floats, "Cheap">,
    VMesh_SameAs<"math::RoundEvenOp">;
def VMesh_Expm1Op : VMesh_MathOp<"expm1", "exp(x) - 1">, VMesh_SameAs<"math::ExpM1Op">;
def VMesh_Exp2Op : VMesh_MathOp<"exp2", "2 to the power x">, VMesh_SameAs<"math::Exp2Op">;
def VMesh_Log2Op : VMesh_MathOp<"log2", "The logarithm to the base 2">, VMesh_SameAs<"math::Log2Op">;
def VMesh_Log1pOp : VMesh_MathOp<"log1p", "log(1 + x)">, VMesh_SameAs<"math::Log1pOp">;
def VMesh_RsqrtOp : VMesh_MathOp<"rsqrt", "1 / sqrt(x)"> {
  let bounds = "x(0).root().invert()";
}
def VMesh_TanOp : VMesh_MathOp<"tan", "The tangent">, VMesh_SameAs<"math::TanOp">;
def VMesh_SigmoidOp : VMesh_MathOp<"sigmoid", "1 / (1 + exp(-x))"> {
  let bounds = "{0, 1}";
}
def VMesh_ErfOp : VMesh_MathOp<"erf", "The error function">, VMesh_SameAs<"math::ErfOp"> {
  let bounds = "{-1, 1}";
}
def VMesh_ErfcOp : VMesh_MathOp<"erfc", "1 - erf(x)">, VMesh_SameAs<"math::ErfcOp">;
def VMesh_ErfinvOp : VMesh_MathOp<"erfinv", "The inverse of the error function">;
def VMesh_ReluOp : VMesh_UnaryOp<"relu", "max(x, 0)", VMesh_Reals, "Cheap"> {
  let bounds = "x(0).max({0, 0})";
}

def VMesh_GeluOp : VMesh_ElementwiseOp<"gelu", "x times the normal distribution function of x",
    (ins VMesh_Floats:$input, UnitAttr:$approximate), ["input"], VMesh_Floats, "Expensive",
    [SameOperandsAndResultElementType]> {
  let description = [{
    ```mlir
    %y = vmesh.gelu %x approximate = tanh : tensor<8xf32>
    ```
  }];
  let assemblyFormat = operandFormat # " (`approximate` `=` `tanh` $approximate^)?" # typeFormat;
}

def VMesh_SelectOp : VMesh_ElementwiseOp<"select", "condition ? on_true : on_false",
    (ins VMesh_Booleans:$condition, VMesh_Tensor:$on_true, VMesh_Tensor:$on_false),
    ["condition", "on_true", "on_false"], VMesh_Tensor, "Cheap",
    [AllElementTypesMatch<["on_true", "on_false", "result"]>], "{1, 2}">,
    VMesh_SameAs<"arith::SelectOp"> {
  let role = "Select";
  let bounds = "x(1) | x(2)";
}

// These also take complex numbers, and define `computeOnParts`, in ComplexSemantics.cpp.
let extraClassDeclaration = [{
  ::mlir::Value computeOnParts(::llvm::ArrayRef<ComplexExpr> x);
}], coreForm = [{
  bool $cppClass::lacksCoreForm() {
    return elementwise::broadcasts(*this) || isComplex(*this) || isComplex((*this)->getOperand(0));
  }
  ::llvm::SmallVector<::mlir::Value> $cppClass::toCoreForm(Builder &builder) {
    if (elementwise::broadcasts(*this))
      return {elementwise::broadcastOperands(builder, *this)->getResult(0)};
    return {computeOnParts(elementwise::splitOperands(builder, *this))};
  }
}] in {

def VMesh_MulOp : VMesh_BinaryOp<"mul", "lhs * rhs", VMesh_Tensor, "Cheap", "{0}, {1}">,
    VMesh_Combines<"Prod"> {
  let role = "Multiply";
  let bounds = "getLhs() == getRhs() ? x(0).abs() * x(0).abs() : x(0) * x(1)";
}
def VMesh_DivOp : VMesh_BinaryOp<"div", "lhs / rhs", VMesh_Inexact, "Expensive", "{0}">,
    VMesh_SameAs<"arith::DivFOp"> {
  let role = "Divide";
  let bounds = "elementwise::isShare(*this, of) ? Bounds{0, 1} : x(0) * x(1).invert()";
}
def VMesh_PowOp : VMesh_BinaryOp<"pow", "lhs to the power rhs", VMesh_Inexact, "Expensive">,
    VMesh_SameAs<"math::PowFOp">;
def VMesh_ExpOp : VMesh_UnaryOp<"exp", "e to the power x", VMesh_Inexact, "Expensive">,
    VMesh_SameAs<"math::ExpOp"> {
  let bounds = "{std::exp(x(0).low), std::exp(x(0).high)}";
}
def VMesh_LogOp : VMesh_UnaryOp<"log", "The natural logarithm", VMesh_Inexact, "Expensive">,
    VMesh_SameAs<"math::LogOp">;
def VMesh_SqrtOp : VMesh_UnaryOp<"sqrt", "The square root", VMesh_Inexact, "Expensive">,
    VMesh_SameAs<"math::SqrtOp"> {
  let bounds = "x(0).root()";
}
def VMesh_SinOp : VMesh_UnaryOp<"sin", "The sine", VMesh_Inexact, "Expensive">,
    VMesh_SameAs<"math::SinOp"> {
  let bounds = "{-1, 1}";
}
def VMesh_CosOp : VMesh_UnaryOp<"cos", "The cosine", VMesh_Inexact, "Expensive">,
    VMesh_SameAs<"math::CosOp"> {
  let bounds = "{-1, 1}";
}
def VMesh_TanhOp : VMesh_UnaryOp<"tanh", "The hyperbolic tangent", VMesh_Inexact, "Expensive">,
    VMesh_SameAs<"math::TanhOp"> {
  let bounds = "{-1, 1}";
}

def VMesh_AbsOp : VMesh_ElementwiseOp<"abs", "|x|, which is real even if x is complex",
    (ins VMesh_Numbers:$input), ["input"], VMesh_Numbers, "Cheap",
    [VMesh_IsPartOf<"result", "input">]> {
  let bounds = "x(0).abs()";
}

def VMesh_CompareOp : VMesh_ElementwiseOp<"compare", "Compares. Only `ne` holds for NaN",
    (ins VMesh_Predicate:$predicate, VMesh_Tensor:$lhs, VMesh_Tensor:$rhs), ["lhs", "rhs"],
    VMesh_Booleans, "Cheap", [SameOperandsElementType,
    PredOpTrait<"complex numbers, which have no order, are compared by 'eq' or 'ne'",
                CPred<"!isComplex(getLhs()) || getPredicate() <= Predicate::Ne">>]> {
  let description = [{
    ```mlir
    %less = vmesh.compare lt %a, %b : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
    ```
  }];
  let assemblyFormat = "$predicate " # operandFormat # typeFormat;
}

def VMesh_CastOp : VMesh_ElementwiseOp<"cast", "Converts to another element type",
    (ins VMesh_Tensor:$input), ["input"], VMesh_Tensor, "Cheap"> {
  let bounds = "x(0)";
  let description = [{
    Anything but zero is true. Integers wrap. A float is truncated toward zero and saturates at the
    limits of the integer type, and NaN gives zero. From a complex number, a real type takes the
    real part.
  }];
}

} // let

def VMesh_FoldInOp : VMesh_ElementwiseOp<"fold_in", "A new key, made from a key and a number",
    (ins VMesh_Keys:$key, VMesh_I64s:$data), ["key", "data"], VMesh_Keys, "Expensive"> {
  let description = "Words 0 and 1 of Philox4x32-10 of the key, with the counter (data, 1).";
}

def VMesh_RandomBitsOp : VMesh_ElementwiseOp<"random_bits", "The bits at a position of a key's stream",
    (ins VMesh_Keys:$key, VMesh_I64s:$position), ["key", "position"],
    VMesh_TensorOf<"($e.isUnsignedInteger(32) || $e.isUnsignedInteger(64))",
                   "a tensor of ui32 or ui64">, "Expensive"> {
  let description = [{
    The stream is the words of Philox4x32-10 of the key, with the counters (0, 0), (1, 0) and so on.
    A ui64 takes two words, the low one first. Like every elementwise op this is a plain function of
    its operands, and a vmap's `randomness` does not apply to it.
  }];
}
