//===- VMeshTypes.cpp - The sharded tensor type, and the attributes -------===//

#include "vmesh/Dialect/VMesh/IR/VMeshTypes.h"

#include "Verification.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/BytecodeVersion.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "vmesh/Dialect/VMesh/IR/VMeshEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "vmesh/Dialect/VMesh/IR/VMeshAttributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "vmesh/Dialect/VMesh/IR/VMeshTypes.cpp.inc"

namespace vmesh {

void VMeshDialect::registerTypesAndAttributes() {
  addInterfaces<BytecodeVersion<1>>();
  addTypes<ShardedTensorType>();
  addAttributes<CombinerAttr, PlacementsAttr>();
}

RankedTensorType getKeyType(MLIRContext *context) {
  return RankedTensorType::get({}, IntegerType::get(context, 64, IntegerType::Unsigned));
}

ArrayType toArrayType(Type tensor) {
  auto shaped = cast<ShapedType>(tensor);
  return {*toElementType(shaped.getElementType()), shaped.getShape().vec()};
}

RankedTensorType dropPlacements(Type tensor) {
  auto shaped = cast<ShapedType>(tensor);
  return RankedTensorType::get(shaped.getShape(), shaped.getElementType());
}

std::optional<ElementType> toElementType(Type type) {
  using enum ElementType;
  if (type.isF16() || type.isBF16())
    return type.isF16() ? F16 : BF16;
  if (type.isF32() || type.isF64())
    return type.isF32() ? F32 : F64;
  if (auto complex = dyn_cast<ComplexType>(type)) {
    Type part = complex.getElementType();
    return part.isF32() ? C64 : part.isF64() ? std::optional(C128) : std::nullopt;
  }
  if (type.isSignlessInteger(1))
    return Bool;
  for (auto [width, signless, isUnsigned] :
       {std::tuple{8, I8, U8}, {16, I16, U16}, {32, I32, U32}, {64, I64, U64}}) {
    if (type.isSignlessInteger(width))
      return signless;
    if (type.isUnsignedInteger(width))
      return isUnsigned;
  }
  return std::nullopt;
}

Type getAccumulatorType(Type element) {
  return isHalfWidthFloat(element) ? Float32Type::get(element.getContext()) : element;
}

Type getPartType(Type element) {
  auto complex = dyn_cast<ComplexType>(element);
  return complex ? complex.getElementType() : element;
}

LogicalResult verifyCombiner(function_ref<InFlightDiagnostic()> emitError, Combiner combiner,
                             Type element) {
  if (combiner == Combiner::Avg && !getPartType(element).isFloat())
    return emitError() << "needs floats for 'avg'; convert with vmesh.cast";
  if (isa<ComplexType>(element) && combiner != Combiner::Sum && combiner != Combiner::Avg)
    return emitError() << "cannot combine complex numbers by '" << getName(combiner)
                       << "'; they take only 'sum' and 'avg'";
  return success();
}

bool mayBeSameTensor(Type a, Type b) {
  auto first = cast<ShapedType>(a), second = cast<ShapedType>(b);
  return first.getElementType() == second.getElementType() &&
         llvm::equal(first.getShape(), second.getShape(), mayBeEqual);
}

LogicalResult verifyTensorLimits(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<int64_t> shape, Type elementType) {
  if (!toElementType(elementType))
    return emitError()
           << "has elements of type " << elementType
           << "; use i1, i8 to i64, ui8 to ui64, f16, bf16, f32, f64, or a complex of the last two";
  if (std::ssize(shape) > kMaxNdim)
    return emitError() << "has tensor rank " << shape.size() << ", and the limit is " << kMaxNdim;
  double count = 1;
  for (int64_t size : shape)
    count *= static_cast<double>(std::max<int64_t>(size, 1));
  if (count > static_cast<double>(kMaxElements))
    return emitError() << "has more than 2^48 elements";
  return success();
}

LogicalResult ShardedTensorType::verify(function_ref<InFlightDiagnostic()> emitError,
                                        ArrayRef<int64_t> shape, Type elementType,
                                        FlatSymbolRefAttr mesh, ArrayRef<Placement> placements) {
  if (failed(verifyTensorLimits([&] { return emitError() << "the tensor "; }, shape, elementType)))
    return failure();
  for (Placement placement : placements) {
    if (placement.isShard() && placement.getDim() >= std::ssize(shape))
      return emitError() << "'" << placement.str() << "' names no dim of a tensor of rank "
                         << shape.size();
    auto blame = [&] { return emitError() << "'" << placement.str() << "' "; };
    if (placement.isPartial() &&
        failed(verifyCombiner(blame, placement.getCombiner(), elementType)))
      return failure();
  }
  return success();
}

ShapedType ShardedTensorType::cloneWith(std::optional<ArrayRef<int64_t>> shape,
                                        Type elementType) const {
  if (shape)
    return RankedTensorType::get(*shape, elementType);
  return get(getContext(), getShape(), elementType, getMesh(), getPlacements());
}

Type ShardedTensorType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type elementType;
  StringAttr mesh;
  Placements placements;
  if (parser.parseLess() || parser.parseDimensionList(shape) || parser.parseType(elementType) ||
      parser.parseComma() || parser.parseSymbolName(mesh) || parser.parseComma() ||
      parsePlacementList(parser, placements) || parser.parseGreater())
    return {};
  return parser.getChecked<ShardedTensorType>(loc, parser.getContext(), ArrayRef(shape),
                                              elementType, FlatSymbolRefAttr::get(mesh),
                                              ArrayRef(placements));
}

void ShardedTensorType::print(AsmPrinter &printer) const {
  printer << "<";
  for (int64_t size : getShape())
    printer << (isKnown(size) ? std::to_string(size) : "?") << "x";
  printer << getElementType() << ", " << getMesh() << ", ";
  printPlacementList(printer, getPlacements());
  printer << ">";
}

} // namespace vmesh
