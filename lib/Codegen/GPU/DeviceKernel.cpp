//===- DeviceKernel.cpp - Builds one GPU kernel, and its launch -----------===//

#include "DeviceKernel.h"

#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"
#include "vmesh/Runtime/CudaAbi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Iterators.h"

namespace vmesh::cuda {

using arith::CmpIPredicate;

bool isAlone(Operation *op) {
  Operation *function = op->getParentOfType<FunctionOpInterface>();
  auto mesh = function->getAttrOfType<FlatSymbolRefAttr>(kPerRankAttr);
  return !mesh || lookupMeshShape(function, mesh).getNumRanks() == 1 ||
         note::find<UnitAttr>(op, note::kAlone);
}

Value Device::allocate(Type element, int64_t count) {
  return memref::AllocOp::create(host, MemRefType::get(count, element));
}

void eraseDeadCode(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && op->getNumResults() > 0 && isOpTriviallyDead(op))
      op->erase();
  });
}

//===----------------------------------------------------------------------===//
// Index
//===----------------------------------------------------------------------===//

template <typename Op, typename... Leading>
Index Index::apply(Operand rhs, Leading... leading) const {
  Value right = rhs.value ? rhs.value : kernel->number(rhs.number);
  return {*kernel, kernel->make<Op>(leading..., value, right)};
}

Index Index::operator+(Operand rhs) const { return apply<arith::AddIOp>(rhs); }
Index Index::operator-(Operand rhs) const { return apply<arith::SubIOp>(rhs); }
Index Index::operator*(Operand rhs) const { return apply<arith::MulIOp>(rhs); }
Index Index::operator/(Operand rhs) const { return apply<arith::DivUIOp>(rhs); }
Index Index::operator%(Operand rhs) const { return apply<arith::RemUIOp>(rhs); }
Index Index::operator&(Operand rhs) const { return apply<arith::AndIOp>(rhs); }
Index Index::operator^(Operand rhs) const { return apply<arith::XOrIOp>(rhs); }
Index Index::operator<<(Operand rhs) const { return apply<arith::ShLIOp>(rhs); }
Index Index::operator>>(Operand rhs) const { return apply<arith::ShRUIOp>(rhs); }
Index Index::min(Operand rhs) const { return apply<arith::MinUIOp>(rhs); }
Value Index::operator<(Operand rhs) const { return apply<arith::CmpIOp>(rhs, CmpIPredicate::ult); }
Value Index::operator>=(Operand rhs) const { return apply<arith::CmpIOp>(rhs, CmpIPredicate::uge); }
Value Index::equals(Operand rhs) const { return apply<arith::CmpIOp>(rhs, CmpIPredicate::eq); }

//===----------------------------------------------------------------------===//
// The function
//===----------------------------------------------------------------------===//

/// With room for the indices just past the end that idle threads compute.
static bool fitsIn32Bits(int64_t index) { return index < INT32_MAX - (1 << 24); }

DeviceKernel::DeviceKernel(Device &device, StringRef kind, int64_t threads, int64_t givenBlockSize,
                           int64_t largestIndex)
    : CodeBuilder(device.host.getLoc(), device.host.getContext()), device(device) {
  blockSize = givenBlockSize ? givenBlockSize
                             : std::min<int64_t>(kBlockSize, llvm::alignTo(threads, kWarpSize));
  blocks = divideUp(threads, blockSize);
  indexType = getIntegerType(fitsIn32Bits(std::max(threads, largestIndex)) ? 32 : 64);

  Block &all = device.kernels.getOp()->getRegion(0).front();
  std::string name = (kind + "_" + Twine(all.getOperations().size())).str();
  function = gpu::GPUFuncOp::create(*this, name, getFunctionType({}, {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), getUnitAttr());
  // This also tells the assembler how many registers a thread may have.
  function.setKnownBlockSize(ArrayRef<int32_t>{static_cast<int32_t>(blockSize), 1, 1});
  device.kernels.insert(function);
  setInsertionPointToEnd(&function.front());
  thread = arith::IndexCastUIOp::create(*this, indexType,
                                        gpu::ThreadIdOp::create(*this, gpu::Dimension::x));
  block = arith::IndexCastUIOp::create(*this, indexType,
                                       gpu::BlockIdOp::create(*this, gpu::Dimension::x));
}

Value DeviceKernel::capture(Value outer, bool isWritten) {
  if (isWritten)
    written.insert(outer);
  Value &parameter = parameters[outer];
  if (!parameter)
    parameter = function.front().addArgument(
        isa<MemRefType>(outer.getType()) ? getPointerType() : outer.getType(), getLoc());
  return parameter;
}

void DeviceKernel::finish() {
  gpu::ReturnOp::create(*this);
  eraseDeadCode(function);
  function.setFunctionType(getFunctionType(function.front().getArgumentTypes(), {}));
  SmallVector<bool> isWritten;
  for (auto [position, outer] : llvm::enumerate(parameters.keys())) {
    isWritten.push_back(written.contains(outer));
    if (!isa<MemRefType>(outer.getType()) || outer == device.status)
      continue;
    // With both, a load may go through the read-only cache.
    function.setArgAttr(position, LLVM::LLVMDialect::getNoAliasAttrName(), getUnitAttr());
    if (!isWritten.back())
      function.setArgAttr(position, LLVM::LLVMDialect::getReadonlyAttrName(), getUnitAttr());
  }
  kernel::LaunchOp::create(device.host, function.getName(), blocks, blockSize,
                           llvm::to_vector(parameters.keys()), isWritten);
}

//===----------------------------------------------------------------------===//
// Values and control
//===----------------------------------------------------------------------===//

Value DeviceKernel::reuse(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumResults() != 1 || op->getNumRegions() != 0 || !isMemoryEffectFree(op))
    return value;
  using Equivalence = OperationEquivalence;
  size_t hash = Equivalence::computeHash(
      op, Equivalence::directHashValue, Equivalence::ignoreHashValue, Equivalence::IgnoreLocations);
  // Code is only ever appended, so what is in an enclosing block comes before.
  SmallVector<Operation *, 1> &alike = computed[hash >> 1];
  for (Operation *earlier : alike)
    if (earlier->getBlock()->findAncestorOpInBlock(*op) &&
        Equivalence::isEquivalentTo(earlier, op, Equivalence::exactValueMatch, nullptr,
                                    Equivalence::IgnoreLocations))
      return earlier->getResult(0);
  alike.push_back(op);
  return value;
}

Index DeviceKernel::number(int64_t value) {
  return {*this, reuse(scalar::integer(*this, indexType, value))};
}

Index DeviceKernel::toIndex(Value integer) {
  if (integer.getType() == indexType)
    return {*this, integer};
  return {*this, integer.getType().isInteger(64) ? narrow(integer)
                                                 : make<arith::ExtUIOp>(indexType, integer)};
}

Value DeviceKernel::toI64(Index index) {
  return indexType.isInteger(64) ? Value(index) : make<arith::ExtUIOp>(getI64Type(), Value(index));
}

Value DeviceKernel::both(Value mask, Value other) {
  return mask && other ? make<arith::AndIOp>(mask, other) : mask ? mask : other;
}

Value DeviceKernel::select(Value mask, Value ifTrue, Value ifFalse) {
  return mask ? make<arith::SelectOp>(mask, ifTrue, ifFalse) : ifTrue;
}

void DeviceKernel::when(Value mask, function_ref<void()> body) {
  mask ? branch(mask, body) : body();
}

void DeviceKernel::inFirstThreads(int64_t count, function_ref<void()> body) {
  when(count < blocks * blockSize ? getGlobalThread() < count : Value(), body);
}

Lanes DeviceKernel::choose(Value mask, function_ref<Lanes()> compute, ValueRange otherwise) {
  if (!mask)
    return compute();
  auto choice = scf::IfOp::create(*this, otherwise.getTypes(), mask, /*withElseRegion=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(choice.thenBlock());
  scf::YieldOp::create(*this, compute());
  setInsertionPointToEnd(choice.elseBlock());
  scf::YieldOp::create(*this, otherwise);
  return Lanes(choice.getResults());
}

void DeviceKernel::repeat(int64_t count, function_ref<void(Index)> body) {
  if (count == 1)
    body(number(0));
  else if (count > 1)
    loop(number(0), number(count), 1, [&](Value i) { body({*this, i}); });
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value DeviceKernel::narrow(Value position) {
  constexpr int kDeepest = 12;
  Type i32 = getI32Type();
  auto convert = [&](auto &self, Value wide, int depth) -> Value {
    Operation *op = wide.getDefiningOp();
    if (depth == kDeepest || !isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
      return make<arith::TruncIOp>(i32, wide);
    std::array operands = {self(self, op->getOperand(0), depth + 1),
                           self(self, op->getOperand(1), depth + 1)};
    return reuse(create(getLoc(), op->getName().getIdentifier(), operands, i32)->getResult(0));
  };
  return convert(convert, position, 0);
}

/// The greatest power of two, up to kVectorBytes, that is sure to divide `position`.
int64_t DeviceKernel::getKnownFactor(Value position) {
  if (auto known = knownFactors.find(position); known != knownFactors.end())
    return known->second;
  Operation *op = position.getDefiningOp();
  auto ofOperand = [&](unsigned operand) { return getKnownFactor(op->getOperand(operand)); };
  int64_t factor = 1;
  if (std::optional<int64_t> constant = getConstantIntValue(position))
    factor = std::gcd(*constant % kVectorBytes, kVectorBytes);
  else if (isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp>(op))
    factor = std::min(ofOperand(0), ofOperand(1));
  else if (isa_and_nonnull<arith::MulIOp>(op))
    factor = std::min(ofOperand(0) * ofOperand(1), kVectorBytes);
  else if (isa_and_nonnull<arith::ExtUIOp>(op))
    factor = ofOperand(0);
  return knownFactors[position] = factor;
}

int64_t DeviceKernel::choosePiece(Value buffer, Value position, int64_t count) {
  return std::gcd(std::gcd(count, kVectorBytes / getElementBytes(buffer)),
                  getKnownFactor(position));
}

Value DeviceKernel::getAddress(Value buffer, Value position, bool isWritten) {
  if (position.getType().isInteger(64) && fitsIn32Bits(getLength(buffer)))
    position = narrow(position);
  return offset(capture(buffer, isWritten), getMovedType(getElementType(buffer)), position);
}

Lanes DeviceKernel::read(Value buffer, Value position, int64_t count, Value mask) {
  Type element = getElementType(buffer), moved = getMovedType(element);
  int64_t piece = choosePiece(buffer, position, count);
  auto load = [&] {
    Value first = getAddress(buffer, position, /*isWritten=*/false);
    Lanes values;
    for (int64_t start = 0; start < count; start += piece) {
      Value loaded = LLVM::LoadOp::create(*this, piece > 1 ? VectorType::get(piece, moved) : moved,
                                          start ? offset(first, moved, number(start)) : first,
                                          piece * getElementBytes(buffer));
      for (int64_t lane : llvm::seq(piece))
        values.push_back(piece > 1 ? LLVM::ExtractElementOp::create(*this, loaded, number(lane))
                                   : loaded);
    }
    return values;
  };
  Value zero = reuse(arith::ConstantOp::create(*this, getZeroAttr(moved)));
  Lanes values = choose(mask, load, Lanes(count, zero));
  for (Value &value : values)
    value = reinterpret(value, element);
  return values;
}

Value DeviceKernel::mayWrite(Value buffer) {
  if (!device.guardsDonors || !kernel::isDonor(buffer))
    return nullptr;
  if (isUnspoiled)
    return isUnspoiled;
  // Asked once, at the start, where no value that `reuse` knows exists yet.
  InsertionGuard guard(*this);
  setInsertionPointToStart(&function.front());
  auto readField = [&](size_t bytes) -> Value {
    Value field = offset(capture(device.status), getI8Type(), index(static_cast<int64_t>(bytes)));
    return LLVM::LoadOp::create(*this, getI64Type(), field, alignof(int64_t));
  };
  Value failed = readField(offsetof(rt::DeviceStatus, failedCheck));
  Value abandoned = readField(offsetof(rt::DeviceStatus, isAbandoned));
  Value either = arith::OrIOp::create(*this, failed, abandoned);
  return isUnspoiled = arith::CmpIOp::create(*this, CmpIPredicate::eq, either, index(0));
}

void DeviceKernel::write(Value buffer, Value position, ArrayRef<Value> values) {
  when(mayWrite(buffer), [&] { writePieces(buffer, position, values); });
}

void DeviceKernel::writePieces(Value buffer, Value position, ArrayRef<Value> values) {
  Type moved = getMovedType(getElementType(buffer));
  int64_t piece = choosePiece(buffer, position, std::ssize(values));
  Value first = getAddress(buffer, position, /*isWritten=*/true);
  for (int64_t start = 0; start < std::ssize(values); start += piece) {
    Value stored = piece > 1 ? LLVM::PoisonOp::create(*this, VectorType::get(piece, moved))
                             : reinterpret(values[start], moved);
    for (int64_t lane = 0; piece > 1 && lane < piece; ++lane)
      stored = LLVM::InsertElementOp::create(
          *this, stored, reinterpret(values[start + lane], moved), number(lane));
    LLVM::StoreOp::create(*this, stored, start ? offset(first, moved, number(start)) : first,
                          piece * getElementBytes(buffer));
  }
}

DeviceKernel::SharedArray DeviceKernel::allocateShared(Type element, int64_t count) {
  constexpr unsigned kSharedSpace = 3;
  int64_t bytes = count * divideUp(element.getIntOrFloatBitWidth(), 8);
  OpBuilder detached(getContext());
  auto global = LLVM::GlobalOp::create(
      detached, getLoc(), LLVM::LLVMArrayType::get(getI8Type(), bytes), /*isConstant=*/false,
      LLVM::Linkage::Internal, (function.getName() + "_shared" + Twine(sharedArrays++)).str(),
      /*value=*/Attribute(), /*alignment=*/8, kSharedSpace);
  device.kernels.insert(global, Block::iterator(function));
  return {LLVM::AddressOfOp::create(*this, global), element};
}

Value DeviceKernel::read(SharedArray array, Index position) {
  return LLVM::LoadOp::create(*this, array.element, offset(array.pointer, array.element, position));
}

void DeviceKernel::write(SharedArray array, Index position, Value value) {
  LLVM::StoreOp::create(*this, value, offset(array.pointer, array.element, position));
}

void DeviceKernel::barrier() { gpu::BarrierOp::create(*this); }

Value DeviceKernel::shuffle(gpu::ShuffleMode mode, Value value, Index lane) {
  Type i32 = getI32Type(), type = value.getType();
  Type bitsType = getIntegerType(type.getIntOrFloatBitWidth());
  auto resize = [&](Value bits, Type to) -> Value {
    if (bits.getType().getIntOrFloatBitWidth() > to.getIntOrFloatBitWidth())
      return make<arith::TruncIOp>(to, bits);
    return bits.getType() == to ? bits : make<arith::ExtUIOp>(to, bits);
  };
  auto moveWord = [&](Value bits) {
    auto op = gpu::ShuffleOp::create(*this, resize(bits, i32), resize(lane, i32),
                                     scalar::integer(*this, i32, kWarpSize), mode);
    return resize(op.getShuffleResult(), bitsType);
  };
  Value bits = reinterpret(value, bitsType), moved = moveWord(bits);
  if (bitsType.isInteger(64)) {
    Value high = moveWord(make<arith::ShRUIOp>(bits, index(32)));
    moved = make<arith::OrIOp>(moved, make<arith::ShLIOp>(high, index(32)));
  }
  return reinterpret(moved, type);
}

} // namespace vmesh::cuda
