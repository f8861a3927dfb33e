//===- MeshOps.cpp - The mesh, and constraints on placement ---------------===//

#include "OpSupport.h"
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

static LogicalResult verifyFitsMesh(Operation *op, ShardedTensorType type) {
  MeshOp mesh = lookupMesh(op, type.getMesh());
  if (!mesh) {
    InFlightDiagnostic diag = op->emitOpError() << "uses the mesh " << type.getMesh()
                                                << ", which the module does not define";
    diag.attachNote() << "add a line such as 'vmesh.mesh " << type.getMesh() << " <dp = 2>'";
    return diag;
  }
  if (mesh.getAxisSizes().size() == type.getPlacements().size())
    return success();
  InFlightDiagnostic diag = op->emitOpError()
                            << "has the type " << type << " with " << type.getPlacements().size()
                            << " placement(s), but " << type.getMesh() << " has "
                            << mesh.getAxisSizes().size() << " axes";
  diag.attachNote(mesh.getLoc()) << "give one placement for each of these axes";
  return diag;
}

LogicalResult verifyTensorTypes(Operation *op, TypeRange types) {
  ShardedTensorType last;
  for (Type type : types) {
    auto emitError = [&] { return op->emitOpError() << "uses " << type << ", which "; };
    if (auto plain = dyn_cast<RankedTensorType>(type)) {
      if (plain.getEncoding())
        return emitError() << "has an encoding";
      if (failed(verifyTensorLimits(emitError, plain.getShape(), plain.getElementType())))
        return failure();
      continue;
    }
    auto sharded = dyn_cast<ShardedTensorType>(type);
    if (!sharded)
      return emitError() << "is not a ranked tensor";
    if (last && last.getMesh() != sharded.getMesh())
      return op->emitOpError() << "mixes the meshes " << last.getMesh() << " and "
                               << sharded.getMesh() << "; put its tensors on one mesh";
    bool isChecked = last && last.getPlacements().size() == sharded.getPlacements().size();
    if (!isChecked && failed(verifyFitsMesh(op, sharded)))
      return failure();
    last = sharded;
  }
  return success();
}

Operation *findUnsized(Operation *root) {
  auto isUnknown = [](Type type) { return hasUnknownSize(type); };
  Operation *found = nullptr;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    bool isUnsized = hasUnknownSize(op);
    for (Region &region : op->getRegions())
      isUnsized |= llvm::any_of(region.getArgumentTypes(), isUnknown);
    found = isUnsized ? op : nullptr;
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found;
}

LogicalResult verifySizesAreKnown(Operation *root) {
  Operation *unsized = findUnsized(root);
  if (!unsized)
    return success();
  InFlightDiagnostic diag = unsized->emitOpError() << "has a dim of unknown size";
  diag.attachNote() << "give the shapes of the arguments with --vmesh-specialize; vmesh-run takes "
                       "them from its inputs";
  return diag;
}

//===----------------------------------------------------------------------===//
// redistribute, constrain and keep_batch
//===----------------------------------------------------------------------===//

static LogicalResult verifySameValue(Operation *op) {
  Type input = op->getOperandTypes()[0], result = op->getResultTypes()[0];
  if (mayBeSameTensor(input, result))
    return success();
  return op->emitOpError() << "changes only placements, but turns " << input << " into " << result;
}

static Value constrainBatch(const Batch &batch, FlatSymbolRefAttr mesh,
                            ArrayRef<Placement> ofExample, int64_t batchDims) {
  return ConstrainOp::create(batch.builder, batch.resultTypes[0], batch.operands[0],
                             mesh.getValue(), shiftPlacements(ofExample), batchDims + 1);
}

LogicalResult RedistributeOp::verify() { return verifySameValue(*this); }

Signature RedistributeOp::getSignature() { return elementwise::getSignature(*this, {}); }

SmallVector<Value> RedistributeOp::rebuild(const Batch &batch) {
  return {constrainBatch(batch, getType().getMesh(), getType().getPlacements(), 0)};
}

LogicalResult ConstrainOp::verify() {
  if (!isUnplaced(getResult()) || getBatchDims() < 0 || getBatchDims() > getNdim(getResult()))
    return emitOpError() << "needs a builtin result with at least 'batch_dims' dims";
  auto type = ShardedTensorType::getChecked([&] { return emitOpError(); }, getContext(),
                                            getShape(getResult()), getElementType(getResult()),
                                            getMeshAttr(), getPlacements());
  return success(type && succeeded(verifyTensorTypes(*this, {getInput().getType(), type})) &&
                 succeeded(verifySameValue(*this)));
}

Signature ConstrainOp::getSignature() { return elementwise::getSignature(*this, {}); }

SmallVector<Value> ConstrainOp::rebuild(const Batch &batch) {
  return {constrainBatch(batch, getMeshAttr(), getPlacements(), getBatchDims())};
}

LogicalResult KeepBatchOp::verify() {
  if (getDims().size() != getModels().size() || getLikeDims().size() != getModels().size())
    return emitOpError() << "needs an entry in 'dims' and in 'like_dims' for each model";
  for (auto [model, dim, likeDim] : llvm::zip(getModels(), getDims(), getLikeDims()))
    if (failed(verifyDims(*this, "dims", dim, getNdim(getInput()))) ||
        failed(verifyDims(*this, "like_dims", likeDim, getNdim(model))))
      return failure();
  return verifySameValue(*this);
}

} // namespace vmesh
