//===- MeshOps.cpp - The mesh ---------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/MeshOps.h"
#include "vmesh/Base/Limits.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

#include "llvm/Support/FormatVariadic.h"

namespace vmesh {

ParseResult parseMeshAxes(AsmParser &parser, ArrayAttr &names, DenseI64ArrayAttr &sizes) {
  SmallVector<Attribute> nameList;
  SmallVector<int64_t> sizeList;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, [&]() -> ParseResult {
        std::string name;
        if (parser.parseKeywordOrString(&name) || parser.parseEqual())
          return failure();
        nameList.push_back(parser.getBuilder().getStringAttr(name));
        return parser.parseInteger(sizeList.emplace_back());
      }))
    return failure();
  names = parser.getBuilder().getArrayAttr(nameList);
  sizes = parser.getBuilder().getDenseI64ArrayAttr(sizeList);
  return success();
}

void printMeshAxes(AsmPrinter &printer, Operation *, ArrayAttr names, DenseI64ArrayAttr sizes) {
  printer << "<";
  llvm::interleaveComma(llvm::seq(names.size()), printer, [&](size_t axis) {
    printer.printKeywordOrString(cast<StringAttr>(names[axis]));
    printer << " = " << sizes[axis];
  });
  printer << ">";
}

StringRef MeshOp::getAxisName(size_t axis) { return cast<StringAttr>(getAxisNames()[axis]); }

ArrayAttr MeshOp::getAxisNames(AxisSet axes) {
  return ArrayAttr::get(getContext(),
                        llvm::map_to_vector(getShape().listAxes(axes),
                                            [&](size_t axis) { return getAxisNames()[axis]; }));
}

/// Empty if there is none.
static std::string findFault(ArrayAttr names, ArrayRef<int64_t> sizes) {
  if (sizes.empty() || std::ssize(sizes) > kMaxMeshAxes || sizes.size() != names.size())
    return llvm::formatv("needs 1 to {0} axes, each with a name and a size", kMaxMeshAxes);
  int64_t ranks = 1;
  for (auto [axis, name, size] : llvm::enumerate(names, sizes)) {
    if (llvm::is_contained(names.getValue().take_front(axis), name))
      return llvm::formatv("has two axes named {0}", name);
    if (size < 1)
      return llvm::formatv("gives axis {0} the size {1}; the least is 1", name, size);
    if (size > kMaxRanks / ranks)
      return llvm::formatv("has more than {0} ranks", kMaxRanks);
    ranks *= size;
  }
  return {};
}

LogicalResult MeshOp::verify() {
  if (std::string fault = findFault(getAxisNames(), getAxisSizes()); !fault.empty())
    return emitOpError() << fault;
  // A function's own type is seen by no op of this dialect.
  for (auto function : (*this)->getBlock()->getOps<FunctionOpInterface>()) {
    auto typeAttr = function->getAttrOfType<TypeAttr>("function_type");
    auto type = typeAttr ? dyn_cast<FunctionType>(typeAttr.getValue()) : nullptr;
    if (!type)
      continue;
    for (Type value : llvm::concat<const Type>(type.getInputs(), type.getResults()))
      if (auto sharded = dyn_cast<ShardedTensorType>(value))
        if (sharded.getMesh().getValue() == getSymName() &&
            failed(verifyTensorTypes(function, sharded)))
          return failure();
  }
  return success();
}

MeshOp lookupMesh(Operation *from, FlatSymbolRefAttr name) {
  auto mesh = SymbolTable::lookupNearestSymbolFrom<MeshOp>(from, name);
  // An op may be verified before its mesh is.
  if (!mesh || !mesh.getAxisNamesAttr() || !mesh.getAxisSizesAttr() ||
      !findFault(mesh.getAxisNames(), mesh.getAxisSizes()).empty())
    return {};
  return mesh;
}

FlatSymbolRefAttr getMeshNamedBy(Operation *op) {
  auto meshOf = [](auto types) -> FlatSymbolRefAttr {
    for (Type type : types)
      if (auto sharded = dyn_cast<ShardedTensorType>(type))
        return sharded.getMesh();
    return {};
  };
  if (auto mesh = meshOf(op->getResultTypes()))
    return mesh;
  for (Region &region : op->getRegions())
    if (auto mesh = meshOf(region.getArgumentTypes()))
      return mesh;
  if (auto mesh = op->getAttrOfType<FlatSymbolRefAttr>("mesh"))
    return mesh;
  if (auto function = dyn_cast<func::FuncOp>(op))
    for (unsigned argument : llvm::seq(function.getNumArguments()))
      if (auto mesh = function.getArgAttrOfType<FlatSymbolRefAttr>(argument, kChoosePlacementsAttr))
        return mesh;
  return op->getAttrOfType<FlatSymbolRefAttr>(kPerRankAttr);
}

FlatSymbolRefAttr findMeshWithin(Operation *op) {
  FlatSymbolRefAttr mesh;
  op->walk<WalkOrder::PreOrder>([&](Operation *inner) {
    mesh = getMeshNamedBy(inner);
    return mesh ? WalkResult::interrupt() : WalkResult::advance();
  });
  return mesh;
}

} // namespace vmesh
