//===- SpreadFailure.cpp - Word of a failed check travels with the data ---===//
//
// The kernels after a failed check still run, and what they compute is still sent to other ranks.
// None of it may reach a donated argument. So a transfer that may carry such data has a second one
// beside it, of one word, which spoils the receiver's run as the check has spoiled the sender's.
// That needs no wait by the host, and no rank meets another that it would not have met.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Runtime/CudaAbi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh::cuda {

static bool holdsCheck(Operation *op) {
  return op->walk([](kernel::CheckOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

namespace {

/// The code of a kernel that has one thread, and takes the status and a buffer of one word.
struct WordKernel {
  WordKernel(Device &device, Value buffer) : b(device.host) {
    auto op = kernel::LoopsOp::create(b, ValueRange{device.status, buffer}, ArrayRef<int64_t>(), 0);
    Block *body = b.createBlock(&op.getRegion());
    status = body->addArgument(device.status.getType(), b.getLoc());
    word = body->addArgument(buffer.getType(), b.getLoc());
    zero = scalar::index(b, 0);
    field = scalar::index(b, offsetof(rt::DeviceStatus, failedCheck) / sizeof(int64_t));
  }

  Value compareToZero(arith::CmpIPredicate predicate, Value buffer, Value position) {
    Value loaded = kernel::LoadOp::create(b, b.getI64Type(), buffer, position);
    return arith::CmpIOp::create(b, predicate, loaded, zero);
  }

  Builder b;
  Value status, word, zero, field;
};

} // namespace

/// A word that is 1 if this rank's run is spoiled.
static Value tell(Device &device) {
  Value word = device.allocate(device.host.getI64Type(), 1);
  WordKernel k(device, word);
  Value isSpoiled = k.compareToZero(arith::CmpIPredicate::ne, k.status, k.field);
  kernel::StoreOp::create(k.b, /*combiner=*/nullptr,
                          arith::ExtUIOp::create(k.b, k.b.getI64Type(), isSpoiled), k.word, k.zero,
                          /*condition=*/nullptr);
  return word;
}

static void heed(Device &device, Value word) {
  WordKernel k(device, word);
  Value isSpoiled = k.compareToZero(arith::CmpIPredicate::ne, k.word, k.zero);
  Value isNews = k.compareToZero(arith::CmpIPredicate::eq, k.status, k.field);
  kernel::StoreOp::create(k.b, /*combiner=*/nullptr,
                          scalar::index(k.b, rt::DeviceStatus::kFailedElsewhere), k.status, k.field,
                          arith::AndIOp::create(k.b, isSpoiled, isNews));
}

static void accompany(Device &device, Operation *transfer) {
  Builder &b = device.host;
  b.setLoc(transfer->getLoc());
  auto type = RankedTensorType::get({1}, b.getI64Type());
  if (auto collective = dyn_cast<kernel::CollectiveOp>(transfer)) {
    // It goes first, so that kernels need not wait for the data as well.
    b.setInsertionPoint(transfer);
    Value own = tell(device), any = device.allocate(b.getI64Type(), 1);
    kernel::CollectiveOp::create(b, own, any, collective.getAxes(), type,
                                 CombinerAttr::get(b.getContext(), Combiner::Max), nullptr, nullptr,
                                 nullptr, nullptr);
    return heed(device, any);
  }
  auto message = cast<kernel::MessageOp>(transfer);
  b.setInsertionPointAfter(transfer);
  Value word = message.getIsSend() ? tell(device) : device.allocate(b.getI64Type(), 1);
  kernel::MessageOp::create(b, word, message.getPeer(), message.getIsSend(), message.getAxes(),
                            message.getTag(), type);
  if (!message.getIsSend())
    heed(device, word);
}

/// Where all ranks make the same collectives in one order, a group that has heard of the checks so
/// far need not hear again, and nobody need hear after the last write.
static SmallVector<Operation *> findNews(Block &body) {
  SmallVector<Operation *> news;
  size_t needed = 0;
  int64_t toldAxes = ~int64_t{0};
  for (Operation &op : body) {
    if (holdsCheck(&op))
      toldAxes = 0;
    if (kernel::writesDonor(&op))
      needed = news.size();
    auto collective = dyn_cast<kernel::CollectiveOp>(op);
    if (collective && (collective.getAxes() & ~toldAxes)) {
      toldAxes |= collective.getAxes();
      news.push_back(collective);
    }
  }
  news.truncate(needed);
  return news;
}

bool spreadFailure(Device &device, Block &body) {
  if (llvm::none_of(llvm::make_pointer_range(body), kernel::writesDonor))
    return false;
  SmallVector<Operation *> transfers;
  body.walk([&](Operation *op) {
    if (isa<kernel::CollectiveOp, kernel::MessageOp>(op))
      transfers.push_back(op);
  });
  if (!holdsCheck(body.getParentOp()))
    return !transfers.empty();
  bool isOneOrder = llvm::all_of(transfers, [&](Operation *op) {
    return isa<kernel::CollectiveOp>(op) && op->getBlock() == &body;
  });
  for (Operation *transfer : isOneOrder ? findNews(body) : transfers)
    accompany(device, transfer);
  return true;
}

} // namespace vmesh::cuda
