//===- Footprint.cpp - What one rank holds during a call ------------------===//

#include "vmesh/Lowering/Memory/Footprint.h"

#include "vmesh/Base/Buffer.h"
#include "vmesh/Dialect/Kernel/IR/Work.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

namespace vmesh {

std::string Holding::str() const {
  return formatBytes(bytes) + " in " + (count > 1 ? std::to_string(count) + " of " : "") + type +
         ", " + (name.empty() ? "made at " + describeLocation(loc) : name);
}

std::string getArgumentName(BlockArgument argument) {
  auto named = dyn_cast<NameLoc>(argument.getLoc());
  std::string name =
      named ? named.getName().str() : "Argument " + std::to_string(argument.getArgNumber());
  // A name must not add lines to a report, nor speak to a terminal.
  std::ranges::replace_if(name, [](unsigned char c) { return c < ' ' || c == 127; }, '?');
  return name;
}

std::string dropNumbers(StringRef name) {
  std::string pattern;
  for (auto [index, letter] : llvm::enumerate(name))
    if (!llvm::isDigit(letter))
      pattern += letter;
    else if (index == 0 || !llvm::isDigit(name[index - 1]))
      pattern += '*';
  return pattern;
}

static std::vector<Holding> listFixed(func::FuncOp function) {
  kernel::EntryInfo info = *kernel::EntryInfo::readFrom(function);
  std::vector<Holding> fixed;
  auto add = [&](std::string name, Type global, Value buffer) {
    ArrayType local = toArrayType(global);
    if (auto sharded = dyn_cast<ShardedTensorType>(global))
      local.shape = ShardGeometry(lookupMeshShape(function, sharded.getMesh()), local.shape,
                                  sharded.getPlacements())
                        .getPaddedShape();
    fixed.push_back({std::move(name), buffer.getLoc(), local.str(), 1,
                     static_cast<double>(kernel::getBytes(buffer))});
  };
  for (auto [type, argument] : llvm::zip(info.type.getInputs(), function.getArguments()))
    add(getArgumentName(argument), type, argument);
  for (auto [index, type, donor] : llvm::enumerate(info.type.getResults(), info.donors)) {
    auto sharded = dyn_cast<ShardedTensorType>(type);
    size_t position = info.type.getNumInputs() + index;
    if (position < function.getNumArguments() &&
        (donor < 0 ||
         (sharded && llvm::any_of(sharded.getPlacements(), std::mem_fn(&Placement::isPartial)))))
      add("Result " + std::to_string(index), type, function.getArgument(position));
  }
  return fixed;
}

double getFixedBytes(func::FuncOp function) {
  double bytes = 0;
  for (const Holding &holding : listFixed(function))
    bytes += holding.bytes;
  return bytes;
}

std::vector<Holding> listHoldingsAtPeak(func::FuncOp function, const Lifetimes &lifetimes) {
  std::vector<Holding> all = listFixed(function), grouped;
  size_t peak = lifetimes.findPeak();
  for (auto [buffer, bytes, first, last] : lifetimes.temporaries) {
    if (first > peak || peak > last)
      continue;
    auto tensor = note::find<TypeAttr>(buffer.getDefiningOp(), note::kTensor);
    bool isKnown = tensor && isa<RankedTensorType>(tensor.getValue());
    all.push_back({"", buffer.getLoc(), isKnown ? toArrayType(tensor.getValue()).str() : "scratch",
                   1, static_cast<double>(bytes)});
  }
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (const Holding &each : all) {
    std::string key = each.name.empty() ? describeLocation(each.loc) : dropNumbers(each.name);
    auto [entry, isNew] = positions.try_emplace({key, each.type}, grouped.size());
    if (isNew) {
      grouped.push_back(each);
      continue;
    }
    Holding &group = grouped[entry->second];
    group.name = dropNumbers(each.name);
    group.bytes += each.bytes;
    ++group.count;
  }
  std::ranges::sort(grouped, [](const Holding &a, const Holding &b) { return a.bytes > b.bytes; });
  return grouped;
}

} // namespace vmesh
