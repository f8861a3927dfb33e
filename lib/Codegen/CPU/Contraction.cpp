//===- Contraction.cpp - What the ways to emit a kernel.contract share ----===//

#include "Contraction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh::cpu {

Contraction::Contraction(CodeBuilder &b, kernel::ContractOp op, const KernelFrame &frame,
                         VectorUnit unit)
    : b(b), op(op), frame(frame), unit(unit), element(op.getSumType()), m(countLoops(Rows)),
      n(countLoops(Columns)), k(countLoops(Depth)) {
  SmallVector<Layout> layouts = kernel::toLayouts(op.getLayouts());
  size_t next = 0;
  for (auto [source, count] : {std::pair(&lhs, op.getLhs().size()),
                               {&rhs, op.getRhs().size()},
                               {&extras, op.getExtras().size()},
                               {&out, 1}})
    for (size_t end = next + count; next < end; ++next)
      source->addInput(b, getElementType(op->getOperand(next)), frame.operands[next], layouts[next],
                       op.getSizes(), op.getCounts());
  for (auto [source, region] : {std::pair(&lhs, &op.getLhsRegion()), {&rhs, &op.getRhsRegion()}})
    source->compute = [&b, region](ValueRange x) { return b.apply(region->front(), x)[0]; };
}

int64_t Contraction::countLoops(size_t group) {
  return countElements(
      op.getSizes().slice(llvm::sum_of(op.getCounts().take_front(group)), op.getCounts()[group]));
}

double Contraction::countWork() {
  double matrices = op.getStarts() ? 1 : static_cast<double>(countLoops(Batch));
  return matrices * static_cast<double>(m * n) * static_cast<double>(k) / 4;
}

void Contraction::fixBatch(Value matrix) {
  for (Source *source : {&lhs, &rhs, &extras, &out})
    *source = source->at(b, Batch, matrix);
}

void Contraction::storeSums(Value sums, Value row, Value first, Value end, bool addsUp) {
  int64_t lanes = cast<VectorType>(sums.getType()).getNumElements();
  SmallVector<Value> arguments = {sums};
  arguments.append(extras.at(b, Rows, row).read(b, Columns, first, lanes, end));
  Value value = b.splat(b.apply(op.getOutRegion().front(), arguments)[0], lanes);
  Value line = out.at(b, Rows, row).inputs[0].pointer;
  Run target(b, out.inputs[0].sides[Columns], first, lanes, end);
  if (addsUp)
    value = arith::AddFOp::create(b, target.load(element, line), value);
  target.store(value, line);
}

KernelSize emitContraction(CodeBuilder &b, kernel::ContractOp op, const KernelFrame &frame,
                           VectorUnit unit) {
  Contraction contraction(b, op, frame, unit);
  return prefersDots(contraction) ? emitDots(contraction) : emitPacked(contraction);
}

} // namespace vmesh::cpu
