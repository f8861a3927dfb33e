//===- Explanation.cpp - What a compiled function holds and sends ---------===//

#include "vmesh/ExecutionEngine/Explanation.h"

#include "vmesh/Dialect/Comm/IR/CommOps.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"

#include "llvm/ADT/StringExtras.h"

namespace vmesh {

static std::vector<std::string> toStrings(ArrayAttr names) {
  auto strings = names.getAsValueRange<StringAttr>();
  return {strings.begin(), strings.end()};
}

/// `caller` says how often `function` runs. The body of a black box may call others.
static void collectFallbacks(Operation *function, const Explanation::Fallback &caller,
                             SymbolTableCollection &symbols,
                             std::vector<Explanation::Fallback> &fallbacks) {
  function->walk([&](CustomCallOp call) {
    Explanation::Fallback fallback = caller;
    fallback.callee = call.getCallee().str();
    fallback.location = describeLocation(call.getLoc());
    for (Operation *around = call; around != function; around = around->getParentOp()) {
      auto control = dyn_cast<ControlOpInterface>(around);
      fallback.isInLoop |= control && control.getTurns() != 1;
      if (auto loop = dyn_cast<BatchLoopOp>(around); loop && !loop.getSizes().empty()) {
        fallback.isPerExample = true;
        if (llvm::MulOverflow(fallback.examples, countElements(loop.getSizes()), fallback.examples))
          fallback.examples = INT64_MAX;
      }
    }
    fallbacks.push_back(fallback);
    collectFallbacks(symbols.lookupNearestSymbolFrom(call, call.getCalleeAttr()), fallback, symbols,
                     fallbacks);
  });
}

void Explanation::collect(Operation *perRankFunction) {
  function = SymbolTable::getSymbolName(perRankFunction).str();
  if (FlatSymbolRefAttr mesh = getMeshNamedBy(perRankFunction))
    axisNames = toStrings(lookupMesh(perRankFunction, mesh).getAxisNames());
  perRankFunction->walk([&](GroupOpInterface op) {
    if (!isa<comm::CollectiveOpInterface, comm::SendOp, comm::BarrierOp>(*op))
      return;
    auto reason = op->getAttrOfType<StringAttr>("reason");
    Collective collective{op->getName().stripDialect().str(),
                          toStrings(op.getAxes()),
                          {ElementType::I8, {0}},
                          describeLocation(op.getLoc()),
                          reason ? reason.str() : "the program asks for it"};
    if (op->getNumOperands() > 0) {
      collective.input = toArrayType(op->getOperand(0).getType());
      if (std::string origin = describeLocation(op->getOperand(0).getLoc());
          origin != collective.location)
        collective.reason += "; the value comes from " + origin;
    }
    collectives.push_back(std::move(collective));
  });
  SymbolTableCollection symbols;
  collectFallbacks(perRankFunction, {}, symbols, fallbacks);
}

std::string Explanation::Fallback::describeCalls() const {
  std::string text = isPerExample ? "for each example, up to " + std::to_string(examples) + " times"
                                  : "on whole tensors, up to once";
  return text + " on a rank" + (isInLoop ? " in each turn of a loop" : "");
}

static std::string describeShard(const ShardGeometry &geometry, int64_t rank) {
  SmallVector<std::string> ranges;
  for (Chunk<int64_t> chunk : geometry.getShard(rank)) {
    if (chunk.size == 0)
      return "nothing";
    ranges.push_back(std::to_string(chunk.offset) + ":" +
                     std::to_string(chunk.offset + chunk.size));
  }
  bool isPartial = llvm::any_of(geometry.getPlacements(), std::mem_fn(&Placement::isPartial));
  return (isPartial ? "a partial value of [" : "[") + llvm::join(ranges, ", ") + "]";
}

static void printTensors(raw_ostream &out, StringRef role, ArrayRef<rt::ShardedArrayType> tensors) {
  constexpr int64_t kMaxListedRanks = 16;
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    const ShardGeometry &geometry = tensor.geometry;
    out << role << " " << index << ": " << tensor.getGlobalType().str() << ", "
        << formatPlacements(geometry.getPlacements()) << "\n";
    int64_t ranks = geometry.getMesh().getNumRanks();
    for (int64_t rank : llvm::seq(std::min(ranks, kMaxListedRanks)))
      out << "  rank " << rank << " holds " << describeShard(geometry, rank) << "\n";
    if (ranks > kMaxListedRanks)
      out << "  and " << ranks - kMaxListedRanks << " more ranks\n";
  }
}

static std::string countOrNone(size_t count) { return count ? std::to_string(count) : "none"; }

std::string Explanation::describeMesh() const {
  std::string text = std::to_string(type.mesh.getNumRanks()) + " rank(s)";
  for (auto [axis, name] : llvm::enumerate(axisNames))
    text += (axis ? ", " : ": ") + name + " = " + std::to_string(type.mesh.getAxisSize(axis));
  return text;
}

std::string Explanation::describeMemory() const {
  return formatBytes(type.getBytesPerRank()) + ", of which " +
         formatBytes(static_cast<double>(type.arenaBytes)) + " is temporary";
}

void Explanation::printText(raw_ostream &out) const {
  out << "@" << function << " runs on " << describeMesh() << "\n";
  printTensors(out, "Argument", type.arguments);
  printTensors(out, "Result", type.results);

  out << "Collectives: " << countOrNone(collectives.size()) << "\n";
  for (const Collective &collective : collectives)
    out << "  " << collective.location << ": " << collective.kind << " on ["
        << llvm::join(collective.axes, ", ") << "] of " << collective.input.str() << " ("
        << formatBytes(static_cast<double>(collective.input.getByteSize()))
        << " from each rank): " << collective.reason << "\n";
  out << "Fallbacks: " << countOrNone(fallbacks.size()) << "\n";
  for (const Fallback &fallback : fallbacks)
    out << "  " << fallback.location << ": @" << fallback.callee << " runs "
        << fallback.describeCalls() << "\n";
  out << "Memory of a rank: " << describeMemory() << "\n";
}

} // namespace vmesh
