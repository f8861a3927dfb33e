//===- SortEntries.cpp - What the ways of sorting share -------------------===//

#include "SortEntries.h"

#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh::cuda {

using arith::CmpIPredicate;

SortEntries::SortEntries(Device &device, const Sort &sort)
    : device(device), sort(sort), length(sort.lines.length),
      lines(sort.lines.outer * sort.lines.inner),
      orderType(device.host.getIntegerType(getElementBytes(sort.keys) > 4 ? 64 : 32)),
      positionType(device.host.getIntegerType(length < INT32_MAX ? 32 : 64)) {}

Index SortEntries::locate(Index line, Index position, int64_t lineLength) const {
  int64_t inner = sort.lines.inner;
  return (line / inner * lineLength + position) * inner + line % inner;
}

Value SortEntries::getOrder(DeviceKernel &k, Value stored) const {
  Value key = scalar::fromStorage(k, stored, sort.element), order;
  Value ones = scalar::integer(k, orderType, -1);
  Value sign = scalar::integer(k, orderType, llvm::minIntN(orderType.getIntOrFloatBitWidth()));
  if (sort.element.isInteger()) {
    order = scalar::convert(k, key, sort.element, orderType);
    if (!scalar::isUnsigned(sort.element))
      order = k.make<arith::XOrIOp>(order, sign);
  } else {
    // Adding zero makes -0 equal to 0.
    Value bits =
        k.reinterpret(k.make<arith::AddFOp>(key, scalar::real(k, key.getType(), 0)), orderType);
    Value isNegative = k.make<arith::CmpIOp>(CmpIPredicate::uge, bits, sign);
    order = k.select(k.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, key, key), ones,
                     k.make<arith::XOrIOp>(bits, k.select(isNegative, ones, sign)));
  }
  return sort.isDescending ? k.make<arith::XOrIOp>(order, ones) : order;
}

Value SortEntries::toStored(DeviceKernel &k, Index position) const {
  return scalar::convert(k, position, Value(position).getType(), positionType);
}

void SortEntries::put(DeviceKernel &k, const Runs &runs, Index line, Index run, Index place,
                      const Entry &entry) const {
  k.when(k.both(place < runs.room, entry.position < length), [&] {
    if (runs.orders) {
      Index slot = (line * runs.perLine + run) * runs.room + place;
      k.write(runs.orders, slot, entry.order);
      k.write(runs.positions, slot, toStored(k, entry.position));
      return;
    }
    Index source = locate(line, entry.position, length), target = locate(line, place, sort.kept);
    k.write(sort.sortedKeys, target, k.read(sort.keys, source));
    k.write(sort.sortedLabels, target,
            sort.labels ? k.read(sort.labels, source) : k.toI64(entry.position));
  });
}

} // namespace vmesh::cuda
