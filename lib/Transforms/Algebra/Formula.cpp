//===- Formula.cpp - A sum and the ops behind it, as one factored sum -----===//

#include "Formula.h"

#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"

namespace vmesh::algebra {

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static bool multiplies(Operation *op) {
  return scales(getRoleOf(op)) || getRoleOf(op) == Role::Product;
}

std::unique_ptr<Formula> Formula::read(Value sum, function_ref<bool(Operation *)> isOpened) {
  auto formula = std::make_unique<Formula>();
  formula->root = formula->read(sum, formula->table.addShape(getShape(sum)), isOpened);
  return formula->root ? std::move(formula) : nullptr;
}

const Formula::Node *Formula::read(Value value, ArrayRef<Index> indices,
                                   function_ref<bool(Operation *)> isOpened) {
  constexpr size_t kMostVisits = 256;
  auto [entry, isNew] = known.try_emplace({value.getAsOpaquePointer(), Indices(indices)});
  if (!isNew || known.size() > kMostVisits)
    return entry->second;
  Operation *op = value.getDefiningOp();
  // A factor's broadcast is always opened, so that the factor has only the indices it varies by.
  Role role = op && isOpened(op) ? getRole(op) : getRoleOf(op);
  if (!op || !(isOpened(op) || (role == Role::Broadcast && isUnplaced(value))))
    return entry->second = &nodes.emplace_back(Node{value, Indices(indices)});
  if (!isView(role) || role == Role::Negate)
    return entry->second = readOp({value, Indices(indices), op}, isOpened);

  std::optional<Indices> inner = Indices(indices);
  if (role == Role::Reshape)
    inner = table.regroup(indices, getShape(op->getOperand(0)));
  else if (role == Role::Broadcast)
    inner = Naming(table, op, indices).getIndices(op->getOpOperand(0));
  return entry->second = inner ? read(op->getOperand(0), *inner, isOpened) : nullptr;
}

const Formula::Node *Formula::readOp(Node node, function_ref<bool(Operation *)> isOpened) {
  Naming naming(table, node.op, node.indices);
  Role role = getRoleOf(node.op);
  for (OpOperand &operand : node.op->getOpOperands()) {
    if (role == Role::Scatter && operand.getOperandNumber() == 1)
      continue;
    Indices indices = naming.getIndices(operand);
    const Node *input = read(operand.get(), indices, isOpened);
    if (!input)
      return nullptr;
    node.inputs.emplace_back(input, indices);
    node.degree = role == Role::Add ? std::max({1, node.degree, input->degree})
                                    : std::min(node.degree + input->degree, 2);
  }
  node.summed = naming.summed;
  isSquare |= node.degree > 1;
  if (multiplies(node.op) && node.degree > 0)
    isScaled |= llvm::any_of(llvm::make_first_range(node.inputs), [](const Node *input) {
      return input->degree == 0 && !getNumber(input->value);
    });
  if (table.count(node.summed) > 1)
    node.degree = std::max(node.degree, 1);

  // Only the last sum can be split, so a sum of a sum becomes one.
  auto [input, indices] = node.inputs.front();
  if (role == Role::Sum && getRoleOf(input->op) == Role::Sum) {
    node.summed.append(input->summed);
    node.inputs = {{input->inputs[0].first, unite(input->inputs[0].second, indices)}};
  }
  return &nodes.emplace_back(std::move(node));
}

void Formula::heed(Formula &earlier) {
  if (isSquare || !isScaled || !earlier.isSquare)
    return;
  for (const Node &mine : nodes) {
    auto theirs =
        llvm::find_if(earlier.nodes, [&](const Node &x) { return x.value == mine.value; });
    if (mine.degree > 0 && theirs != earlier.nodes.end()) {
      heeded.push_back({&earlier, &mine, &*theirs});
      earlier.isHeeded = true;
      return;
    }
  }
}

bool Formula::allFactorsHave(const Node &node, ArrayRef<Index> leaves) const {
  if (!node.op)
    return getNumber(node.value) || subtract(leaves, table.getLeaves(node.indices)).empty();
  return llvm::all_of(llvm::make_first_range(node.inputs),
                      [&](const Node *input) { return allFactorsHave(*input, leaves); });
}

std::optional<Formula::Weighed> Formula::findUnheededWeights() const {
  if (isSquare || !heeded.empty())
    return std::nullopt;
  for (const Node &node : nodes) {
    if (!multiplies(node.op))
      continue;
    const Node *product = node.inputs[0].first, *weights = node.inputs[1].first;
    if (weights->degree > 0)
      std::swap(product, weights);
    Indices examples = table.getLeaves(weights->indices);
    llvm::erase_if(examples, [&](Index index) { return table.getSize(index) == 1; });
    if (product->degree == 0 || weights->op || getNumber(weights->value) || examples.empty() ||
        !intersect(examples, table.getLeaves(root->indices)).empty() ||
        !allFactorsHave(*product, examples))
      continue;
    Weighed weighed{product->value};
    for (auto [dim, index] : llvm::enumerate(product->indices))
      if (intersect(table.getLeaves(index), examples).empty())
        weighed.ownDims.push_back(static_cast<int64_t>(dim));
    if (!weighed.ownDims.empty())
      return weighed;
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

Atom Formula::getCancelled(Builder &b, const Heeded &heeded) const {
  const Formula &earlier = *heeded.earlier;
  Indices theirs, mine;
  for (auto [their, my] : llvm::zip_equal(heeded.theirs->indices, heeded.product->indices)) {
    Indices leaves = earlier.table.getLeaves(their);
    if (subtract(leaves, earlier.builtIndices).empty()) {
      theirs.append(leaves);
      mine.append(table.getLeaves(my));
    }
  }
  Atom all{earlier.getOp().getResult(1), earlier.builtIndices};
  return {spread(b, reduceTo(b, all, theirs, Combiner::Max), theirs, earlier.table)
              .reshape(table.getShape(mine)),
          mine};
}

/// Builds the region. Each value has only the leaves that it varies by.
class Formula::Writer {
public:
  Writer(Builder &outer, const Formula &formula, Block &body)
      : outer(outer), b(outer.getLoc(), outer.getContext()), formula(formula), table(formula.table),
        body(body) {
    b.setInsertionPointToEnd(&body);
  }

  Atom write(const Node *node) {
    if (auto found = written.find(node); found != written.end())
      return found->second;
    Atom atom = node->op ? writeOp(*node) : writeOperand(*node);
    for (const Heeded &heeded : formula.heeded) {
      if (heeded.product != node)
        continue;
      Atom cancelled = passIn(formula.getCancelled(outer, heeded));
      Indices all =
          intersect(table.getLeaves(node->indices), unite(atom.indices, cancelled.indices));
      Expr product = spread(b, atom, all, table);
      atom = {select(spread(b, cancelled, all, table), product, product), all};
    }
    return written[node] = atom;
  }

  SmallVector<Value> operands;

private:
  static Type getSumType(const Node &node) {
    return getAccumulatorType(getElementType(node.value));
  }

  Atom passIn(const Atom &atom) {
    operands.push_back(atom.tensor);
    return {body.addArgument(dropPlacements(atom.tensor.getType()), b.getLoc()), atom.indices};
  }

  Atom writeOperand(const Node &node) {
    if (getNumber(node.value))
      return {Expr::full(b, {}, getSumType(node), getSplat(node.value)), {}};
    Indices leaves = table.getLeaves(node.indices);
    return passIn({Expr(outer, node.value).widen().reshape(table.getShape(leaves)), leaves});
  }

  /// With the leaves that it has, and those in `wanted`. Any others are of size one.
  Atom writeInput(const Node &node, size_t position, ArrayRef<Index> wanted = {}) {
    const auto &[input, indices] = node.inputs[position];
    Indices leaves = table.getLeaves(indices);
    Atom atom = write(input);
    if (!subtract(atom.indices, leaves).empty())
      atom = reduceTo(b, atom, leaves,
                      getElementType(atom.tensor).isFloat() ? Combiner::Sum : Combiner::Max);
    leaves = intersect(leaves, unite(atom.indices, wanted));
    return {spread(b, atom, leaves, table), leaves};
  }

  Atom writeOp(const Node &node) {
    Indices leaves = table.getLeaves(node.indices), summed = table.getLeaves(node.summed);
    Role role = getRoleOf(node.op);
    if (role == Role::Scatter)
      return writeScatter(node, leaves, unite(leaves, summed));
    Atom lhs = writeInput(node, 0, summed);
    if (role == Role::Sum)
      return {Expr(b, lhs.tensor).reduce(Combiner::Sum, locate(summed, lhs.indices)),
              subtract(lhs.indices, summed)};
    if (role == Role::Negate)
      return {-Expr(b, lhs.tensor), lhs.indices};
    Atom rhs = writeInput(node, 1, summed);
    leaves = intersect(leaves, unite(lhs.indices, rhs.indices));
    if (role == Role::Product)
      return contract(b, lhs, rhs, leaves, table);
    return {Expr::create(node.op->getName().getStringRef(),
                         {spread(b, lhs, leaves, table), spread(b, rhs, leaves, table)},
                         getSumType(node)),
            leaves};
  }

  Atom writeScatter(const Node &node, const Indices &leaves, ArrayRef<Index> all) {
    Atom updates = writeInput(node, 0, all), coordinate;
    SmallVector<Value> coordinates;
    for (size_t position : llvm::seq<size_t>(1, node.inputs.size())) {
      coordinate = writeInput(node, position, all);
      coordinates.push_back(coordinate.tensor);
    }
    Value zeros = Expr::full(b, table.getShape(leaves), getSumType(node), b.getF64FloatAttr(0));
    return {ScatterOp::create(b, zeros.getType(), CombinerAttr::get(b.getContext(), Combiner::Sum),
                              updates.tensor, zeros, coordinates, locate(leaves, updates.indices),
                              locate(coordinate.indices, updates.indices), /*unchecked=*/true),
            leaves};
  }

  Builder &outer;
  Builder b;
  const Formula &formula;
  const IndexTable &table;
  Block &body;
  DenseMap<const Node *, Atom> written;
};

Value Formula::build(Builder &b) {
  auto fits = [&](ArrayRef<Index> indices) {
    return std::ssize(table.getLeaves(indices)) <= kMaxNdim;
  };
  for (const Node &node : nodes) {
    if (!fits(node.indices) || !llvm::all_of(llvm::make_second_range(node.inputs), fits))
      return nullptr;
    // A coordinate names a row by one number, so the rows must not have been cut.
    if (node.op)
      for (Index row : Naming(table, node.op, node.indices).getIndexed())
        if (table.getLeaves(row).size() != 1)
          return nullptr;
  }

  auto body = std::make_unique<Block>();
  Writer writer(b, *this, *body);
  Atom sum = writer.write(root);
  Builder end(b.getLoc(), b.getContext());
  end.setInsertionPointToEnd(body.get());
  SmallVector<Value> yielded = {sum.tensor};
  if (isHeeded)
    yielded.push_back(Expr::full(end, getShape(sum.tensor), b.getI1Type(), b.getI64IntegerAttr(0)));
  YieldOp::create(end, yielded);
  built = FactoredSumOp::create(b, ValueRange(yielded).getTypes(), writer.operands);
  built.getRegion().push_back(body.release());
  builtIndices = sum.indices;
  return spread(b, {built.getResult(0), builtIndices}, table.getLeaves(root->indices), table)
      .reshape(getShape(root->value));
}

} // namespace vmesh::algebra
