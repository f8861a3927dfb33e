//===- HostScalars.cpp - Counters and peers stay on the host --------------===//
//
// A loop's counter, or the peer of a send, is a one-element buffer that a kernel fills and the host
// then reads, which on a GPU means a wait. If no data on the device goes into such a buffer, it
// becomes a variable of the host, the kernels that write it become the host's own code, and the
// kernels that read it get it as a parameter.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace vmesh::cuda {

/// Floats stay on the device, whose maths library may round them differently.
static bool isIntegerScalarCode(kernel::LoopsOp op) {
  return op.getSizes().empty() && llvm::all_of(*op.getBody(), [](Operation &inner) {
           if (auto store = dyn_cast<kernel::StoreOp>(inner))
             return !store.getCombiner() && !store.getCondition();
           return !isa<kernel::ReduceOp, kernel::CheckOp>(inner) &&
                  llvm::all_of(inner.getResultTypes(), llvm::IsaPred<IntegerType>);
         });
}

static SetVector<Value> findHostBuffers(Operation *function) {
  SetVector<Value> buffers;
  SmallVector<kernel::LoopsOp> pending;
  function->walk([&](memref::AllocOp alloc) {
    if (getLength(alloc) == 1 && getElementType(alloc).isInteger() &&
        llvm::all_of(alloc->getUsers(), llvm::IsaPred<kernel::LoopsOp, kernel::LoadOp>))
      buffers.insert(alloc);
  });
  function->walk([&](kernel::LoopsOp op) { pending.push_back(op); });

  // What a kernel on the device writes is on the device, and so is every kernel that touches it.
  DenseSet<Value> onDevice;
  while (!pending.empty()) {
    kernel::LoopsOp op = pending.pop_back_val();
    if (isIntegerScalarCode(op) && llvm::all_of(op.getInputs(), [&](Value input) {
          return !kernel::isBuffer(input.getType()) ||
                 (buffers.contains(input) && !onDevice.contains(input));
        }))
      continue;
    for (auto store : op.getBody()->getOps<kernel::StoreOp>())
      if (Value buffer = getOuterValue(store.getBuffer());
          buffers.contains(buffer) && onDevice.insert(buffer).second)
        for (Operation *user : buffer.getUsers())
          if (auto other = dyn_cast<kernel::LoopsOp>(user))
            pending.push_back(other);
  }
  buffers.remove_if([&](Value buffer) { return onDevice.contains(buffer); });
  return buffers;
}

void moveScalarsToHost(Operation *function) {
  SetVector<Value> buffers = findHostBuffers(function);
  CodeBuilder b(function->getLoc(), function->getContext());
  b.setInsertionPointToStart(&function->getRegion(0).front());
  DenseMap<Value, Value> variables;
  SetVector<Operation *> users;
  for (Value buffer : buffers) {
    variables[buffer] =
        LLVM::AllocaOp::create(b, b.getPointerType(), getElementType(buffer), b.index(1));
    users.insert_range(buffer.getUsers());
  }
  auto read = [&](Value buffer) -> Value {
    return LLVM::LoadOp::create(b, getElementType(buffer), variables.at(buffer));
  };

  auto runOnHost = [&](kernel::LoopsOp op) {
    IRMapping mapping;
    mapping.map(op.getBody()->getArguments(), op.getInputs());
    for (Operation &inner : *op.getBody()) {
      if (auto load = dyn_cast<kernel::LoadOp>(inner))
        mapping.map(load.getResult(), read(mapping.lookup(load.getBuffer())));
      else if (auto store = dyn_cast<kernel::StoreOp>(inner))
        LLVM::StoreOp::create(b, mapping.lookup(store.getValue()),
                              variables.at(mapping.lookup(store.getBuffer())));
      else
        b.clone(inner, mapping);
    }
    op.erase();
  };
  auto passByValue = [&](kernel::LoopsOp op) {
    for (OpOperand &input : op.getInputsMutable()) {
      if (!variables.contains(input.get()))
        continue;
      input.set(read(input.get()));
      Value argument = op.getBody()->getArgument(op.getSizes().size() + input.getOperandNumber());
      argument.setType(input.get().getType());
      for (Operation *load : llvm::to_vector(argument.getUsers())) {
        load->getResult(0).replaceAllUsesWith(argument);
        load->erase();
      }
    }
  };

  for (Operation *user : users) {
    b.setLoc(user->getLoc());
    b.setInsertionPoint(user);
    if (auto load = dyn_cast<kernel::LoadOp>(user)) {
      load.replaceAllUsesWith(read(load.getBuffer()));
      load.erase();
      continue;
    }
    auto op = cast<kernel::LoopsOp>(user);
    bool writesOne = llvm::any_of(op.getBody()->getOps<kernel::StoreOp>(), [&](kernel::StoreOp s) {
      return variables.contains(getOuterValue(s.getBuffer()));
    });
    writesOne ? runOnHost(op) : passByValue(op);
  }
  for (Value buffer : buffers)
    buffer.getDefiningOp()->erase();
}

} // namespace vmesh::cuda
