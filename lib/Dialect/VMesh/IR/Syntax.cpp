//===- Syntax.cpp - Pieces of custom syntax that several ops share --------===//

#include "vmesh/Dialect/VMesh/IR/Syntax.h"

#include "vmesh/Base/Limits.h"

#include "llvm/ADT/StringExtras.h"

#include <array>
#include <charconv>
#include <cmath>

namespace vmesh {

static ParseResult parseDim(AsmParser &parser, int64_t &dim) {
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseInteger(dim))
    return failure();
  if (dim < 0)
    return parser.emitError(loc, "dims count from 0, and cannot be negative");
  return success();
}

ParseResult parseDims(AsmParser &parser, DenseI64ArrayAttr &dims) {
  SmallVector<int64_t> values;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&]() -> ParseResult {
        int64_t &dim = values.emplace_back(kNoDim);
        return success(succeeded(parser.parseOptionalKeyword("none")) || !parseDim(parser, dim));
      }))
    return failure();
  dims = parser.getBuilder().getDenseI64ArrayAttr(values);
  return success();
}

void printDims(AsmPrinter &printer, Operation *, DenseI64ArrayAttr dims) {
  printer << "[";
  llvm::interleaveComma(dims.asArrayRef(), printer, [&](int64_t dim) {
    printer << (dim == kNoDim ? "none" : std::to_string(dim));
  });
  printer << "]";
}

ParseResult parseNumber(AsmParser &parser, Attribute &number) {
  mlir::Builder &b = parser.getBuilder();
  SMLoc loc = parser.getCurrentLocation();
  bool negative = succeeded(parser.parseOptionalMinus());
  APInt integer;
  if (OptionalParseResult parsed = parser.parseOptionalInteger(integer); parsed.has_value()) {
    if (failed(*parsed))
      return failure();
    integer = integer.zext(std::max(integer.getBitWidth(), 64U) + 1);
    if (negative)
      integer.negate();
    if (!integer.isSignedIntN(64) && !integer.isIntN(64))
      return parser.emitError(loc, "the integer does not fit in 64 bits");
    Type type = integer.isSignedIntN(64) ? b.getI64Type() : b.getIntegerType(64, false);
    number = b.getIntegerAttr(type, integer.trunc(64));
    return success();
  }

  double real = 0;
  if (succeeded(parser.parseOptionalKeyword("inf")))
    real = INFINITY;
  else if (succeeded(parser.parseOptionalKeyword("nan")))
    real = NAN;
  else if (parser.parseFloat(real))
    return failure();
  number = b.getF64FloatAttr(negative ? -real : real);
  return success();
}

std::string formatNumber(Attribute number) {
  if (auto integer = dyn_cast<IntegerAttr>(number))
    return llvm::toString(integer.getValue(), 10, !integer.getType().isUnsignedInteger());
  auto real = cast<FloatAttr>(number);
  std::array<char, 32> digits{};
  std::string text(digits.data(),
                   std::to_chars(digits.begin(), digits.end(), real.getValueAsDouble()).ptr);
  // MLIR reads a float only if it has a point.
  if (real.getValue().isFinite() && text.find('.') == std::string::npos)
    text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

void printNumber(AsmPrinter &printer, Operation *, Attribute number) {
  printer << formatNumber(number);
}

double toDouble(Attribute number) {
  if (auto real = dyn_cast<FloatAttr>(number))
    return real.getValueAsDouble();
  auto integer = cast<IntegerAttr>(number);
  return integer.getValue().roundToDouble(!integer.getType().isUnsignedInteger());
}

ParseResult parseReal(AsmParser &parser, FloatAttr &real) {
  Attribute number;
  if (parseNumber(parser, number))
    return failure();
  real = parser.getBuilder().getF64FloatAttr(toDouble(number));
  return success();
}

void printReal(AsmPrinter &printer, Operation *op, FloatAttr real) {
  printNumber(printer, op, real);
}

ParseResult parseSameOrFunctionType(AsmParser &parser, Type &result, ArrayRef<Type *> operands) {
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseType(result))
    return failure();
  auto function = dyn_cast<FunctionType>(result);
  if (function && (function.getNumInputs() != operands.size() || function.getNumResults() != 1))
    return parser.emitError(loc) << "expected " << operands.size()
                                 << " operand type(s) and one result type";
  if (function)
    result = function.getResult(0);
  for (auto [index, operand] : llvm::enumerate(operands))
    *operand = function ? function.getInput(index) : result;
  return success();
}

void printSameOrFunctionType(AsmPrinter &printer, Type result, ArrayRef<Type> operands) {
  if (llvm::all_of(operands, [&](Type operand) { return operand == result; }))
    printer << result;
  else
    printer.printFunctionalType(operands, ArrayRef(result));
}

ParseResult parseCombinerName(AsmParser &parser, Combiner &combiner) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef name;
  std::optional<Combiner> parsed;
  if (succeeded(parser.parseOptionalKeyword(&name)))
    parsed = parseCombiner(name);
  if (!parsed)
    return parser.emitError(loc, "expected sum, avg, max, min or prod");
  combiner = *parsed;
  return success();
}

void printCombinerName(AsmPrinter &printer, Combiner combiner) {
  printer << StringRef(getName(combiner));
}

ParseResult parseCombiner(AsmParser &parser, CombinerAttr &combiner) {
  Combiner value = Combiner::Sum;
  if (parseCombinerName(parser, value))
    return failure();
  combiner = CombinerAttr::get(parser.getContext(), value);
  return success();
}

void printCombiner(AsmPrinter &printer, Operation *, CombinerAttr combiner) {
  printCombinerName(printer, combiner.getValue());
}

ParseResult parseOptionalCombiner(AsmParser &parser, CombinerAttr &combiner) {
  for (int code = 0; code < kNumCombiners && !combiner; ++code)
    if (auto value = static_cast<Combiner>(code);
        succeeded(parser.parseOptionalKeyword(StringRef(getName(value)))))
      combiner = CombinerAttr::get(parser.getContext(), value);
  return success();
}

void printOptionalCombiner(AsmPrinter &printer, Operation *op, CombinerAttr combiner) {
  if (combiner)
    printCombiner(printer << " ", op, combiner);
}

static ParseResult parsePlacement(AsmParser &parser, Placement &placement) {
  SMLoc loc = parser.getCurrentLocation();
  if (succeeded(parser.parseOptionalKeyword("shard"))) {
    int64_t dim = 0;
    if (parser.parseLParen() || parseDim(parser, dim) || parser.parseRParen())
      return failure();
    if (dim >= kMaxNdim)
      return parser.emitError(loc) << "'shard(" << dim << ")' names no dim";
    placement = Placement::shard(dim);
  } else if (succeeded(parser.parseOptionalKeyword("partial"))) {
    Combiner combiner = Combiner::Sum;
    if (parser.parseLParen() || parseCombinerName(parser, combiner) || parser.parseRParen())
      return failure();
    placement = Placement::partial(combiner);
  } else if (failed(parser.parseOptionalKeyword("replicate"))) {
    return parser.emitError(loc, "expected shard(dim), replicate or partial(combiner)");
  }
  return success();
}

ParseResult parsePlacementList(AsmParser &parser, SmallVectorImpl<Placement> &placements) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parsePlacement(parser, placements.emplace_back());
  });
}

void printPlacementList(AsmPrinter &printer, ArrayRef<Placement> placements) {
  printer << formatPlacements(placements);
}

ParseResult parsePlacements(AsmParser &parser, PlacementsAttr &placements) {
  Placements list;
  if (parsePlacementList(parser, list))
    return failure();
  placements = PlacementsAttr::get(parser.getContext(), list);
  return success();
}

void printPlacements(AsmPrinter &printer, Operation *, PlacementsAttr placements) {
  printPlacementList(printer, placements.getValue());
}

ParseResult parsePlacementLists(AsmParser &parser, ArrayAttr &lists) {
  SmallVector<Attribute> entries;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        PlacementsAttr list;
        ParseResult parsed = parsePlacements(parser, list);
        entries.push_back(list);
        return parsed;
      }))
    return failure();
  lists = parser.getBuilder().getArrayAttr(entries);
  return success();
}

void printPlacementLists(AsmPrinter &printer, Operation *op, ArrayAttr lists) {
  printer << "[";
  llvm::interleaveComma(lists.getAsRange<PlacementsAttr>(), printer,
                        [&](PlacementsAttr list) { printPlacements(printer, op, list); });
  printer << "]";
}

ParseResult parseAxes(AsmParser &parser, ArrayAttr &axes) {
  SmallVector<Attribute> names;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        std::string name;
        ParseResult parsed = parser.parseKeywordOrString(&name);
        names.push_back(parser.getBuilder().getStringAttr(name));
        return parsed;
      }))
    return failure();
  axes = parser.getBuilder().getArrayAttr(names);
  return success();
}

void printAxes(AsmPrinter &printer, Operation *, ArrayAttr axes) {
  printer << "[";
  llvm::interleaveComma(axes.getAsValueRange<StringAttr>(), printer,
                        [&](StringRef name) { printer.printKeywordOrString(name); });
  printer << "]";
}

} // namespace vmesh
