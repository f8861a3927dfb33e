//===- Syntax.h - Pieces of custom syntax that several ops share ----------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshTypes.h"

#include "mlir/IR/OpImplementation.h"

namespace vmesh {

/// `[0, none, 2]`
ParseResult parseDims(AsmParser &parser, DenseI64ArrayAttr &dims);
void printDims(AsmPrinter &printer, Operation *, DenseI64ArrayAttr dims);

/// `3`, `-2.5`, `inf`, `true`, with no type after it.
ParseResult parseNumber(AsmParser &parser, Attribute &number);
void printNumber(AsmPrinter &printer, Operation *, Attribute number);
ParseResult parseReal(AsmParser &parser, FloatAttr &real);
void printReal(AsmPrinter &printer, Operation *, FloatAttr real);
double toDouble(Attribute number);
std::string formatNumber(Attribute number);

/// `T` if all the types are the same, and otherwise `(A, B) -> R`.
ParseResult parseSameOrFunctionType(AsmParser &parser, Type &result, ArrayRef<Type *> operands);
void printSameOrFunctionType(AsmPrinter &printer, Type result, ArrayRef<Type> operands);
template <typename... Types>
ParseResult parseElementwiseType(AsmParser &parser, Type &result, Types &...operands) {
  return parseSameOrFunctionType(parser, result, {&operands...});
}
template <typename... Types>
void printElementwiseType(AsmPrinter &printer, Operation *, Type result, Types... operands) {
  printSameOrFunctionType(printer, result, {Type(operands)...});
}

/// `sum`
ParseResult parseCombinerName(AsmParser &parser, Combiner &combiner);
void printCombinerName(AsmPrinter &printer, Combiner combiner);
ParseResult parseCombiner(AsmParser &parser, CombinerAttr &combiner);
void printCombiner(AsmPrinter &printer, Operation *, CombinerAttr combiner);
ParseResult parseOptionalCombiner(AsmParser &parser, CombinerAttr &combiner);
void printOptionalCombiner(AsmPrinter &printer, Operation *, CombinerAttr combiner);

/// `[shard(0), replicate]`
ParseResult parsePlacementList(AsmParser &parser, SmallVectorImpl<Placement> &placements);
void printPlacementList(AsmPrinter &printer, ArrayRef<Placement> placements);
ParseResult parsePlacements(AsmParser &parser, PlacementsAttr &placements);
void printPlacements(AsmPrinter &printer, Operation *, PlacementsAttr placements);

/// `[[shard(0)], [replicate]]`
ParseResult parsePlacementLists(AsmParser &parser, ArrayAttr &lists);
void printPlacementLists(AsmPrinter &printer, Operation *, ArrayAttr lists);

/// `[dp, tp]`
ParseResult parseAxes(AsmParser &parser, ArrayAttr &axes);
void printAxes(AsmPrinter &printer, Operation *, ArrayAttr axes);

// These stand beside the one op that uses each.

ParseResult parseMeshAxes(AsmParser &parser, ArrayAttr &names, DenseI64ArrayAttr &sizes);
void printMeshAxes(AsmPrinter &printer, Operation *, ArrayAttr names, DenseI64ArrayAttr sizes);
ParseResult parseConstantType(AsmParser &parser, ElementsAttr value, Type &type);
void printConstantType(AsmPrinter &printer, Operation *, ElementsAttr value, Type type);
ParseResult parseKeyType(AsmParser &parser, Type &type);
void printKeyType(AsmPrinter &printer, Operation *, Type type);

} // namespace vmesh
