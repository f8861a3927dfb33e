//===- DeviceKernel.h - Builds one GPU kernel, and its launch -------------===//

#pragma once

#include "vmesh/Codegen/CodeBuilder.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace vmesh::cuda {

constexpr int64_t kWarpSize = 32;
constexpr int64_t kBlockSize = 256;
/// The widest load or store.
constexpr int64_t kVectorBytes = 16;
/// About as many as a large card runs at once. Work is split further only to reach this number.
constexpr int64_t kEnoughThreads = 1 << 17;

inline int64_t divideUp(int64_t a, int64_t b) { return llvm::divideCeilSigned(a, b); }
inline int64_t getLength(Value buffer) { return getShape(buffer)[0]; }
inline int64_t getElementBytes(Value buffer) {
  return getElementType(buffer).getIntOrFloatBitWidth() / 8;
}

/// Whether the sums of `op` may differ in their last bits, since no other rank must match them.
bool isAlone(Operation *op);

/// Where the kernels of one function go.
struct Device {
  /// It stands before the op that is being lowered.
  Builder host;
  SymbolTable &kernels;
  /// The rt::DeviceStatus.
  Value status;
  bool atomicScatter;
  /// Whether a kernel must ask the status before it writes to a donated argument.
  bool guardsDonors = false;

  Value allocate(Type element, int64_t count);
};

/// One value for each of the neighbouring elements that a thread handles, or one for them all.
using Lanes = SmallVector<Value, 4>;

class DeviceKernel;

/// A count or a position in a kernel. It is never negative.
class Index {
public:
  struct Operand {
    Operand(int64_t number) : number(number) {}
    Operand(Index index) : value(index) {}
    int64_t number = 0;
    Value value;
  };

  Index(DeviceKernel &kernel, Value value) : kernel(&kernel), value(value) {}
  operator Value() const { return value; }

  Index operator+(Operand rhs) const;
  Index operator-(Operand rhs) const;
  Index operator*(Operand rhs) const;
  Index operator/(Operand rhs) const;
  Index operator%(Operand rhs) const;
  Index operator&(Operand rhs) const;
  Index operator^(Operand rhs) const;
  Index operator<<(Operand rhs) const;
  Index operator>>(Operand rhs) const;
  Index min(Operand rhs) const;
  Value operator<(Operand rhs) const;
  Value operator>=(Operand rhs) const;
  Value equals(Operand rhs) const;

private:
  template <typename Op, typename... Leading>
  Index apply(Operand rhs, Leading... leading) const;

  DeviceKernel *kernel;
  Value value;
};

/// A buffer is named by its memref in the host's code, and becomes a parameter when it is first
/// used. A null mask is true.
class DeviceKernel : public CodeBuilder {
public:
  /// Starts at least `threads` threads, in blocks of `blockSize`, or else of a usual size. An Index
  /// has 32 bits if those and `largestIndex` allow it.
  DeviceKernel(Device &device, StringRef kind, int64_t threads, int64_t blockSize = 0,
               int64_t largestIndex = 0);
  /// Creates the launch.
  void finish();

  Device &getDevice() { return device; }
  /// The parameter that stands for a value of the host's code.
  Value capture(Value outer, bool isWritten = false);

  Index number(int64_t value);
  /// Truncates or extends an integer that is known to fit.
  Index toIndex(Value integer);
  Value toI64(Index index);
  Index getThread() { return {*this, thread}; }
  Index getBlock() { return {*this, block}; }
  Index getGlobalThread() { return getBlock() * blockSize + getThread(); }

  /// Gives an earlier value in place of `value` if one is the same function of the same operands.
  Value reuse(Value value);
  template <typename Op, typename... Arguments>
  Value make(Arguments... arguments) {
    return reuse(createOrFold<Op>(arguments...));
  }
  Value both(Value mask, Value other);
  Value select(Value mask, Value ifTrue, Value ifFalse);

  void when(Value mask, function_ref<void()> body);
  /// Runs `body` in the first `count` threads of the grid.
  void inFirstThreads(int64_t count, function_ref<void()> body);
  /// Runs `compute` only where `mask` holds.
  Lanes choose(Value mask, function_ref<Lanes()> compute, ValueRange otherwise);
  void repeat(int64_t count, function_ref<void(Index)> body);

  /// Neighbouring elements, moved in pieces as wide as the position's known alignment allows.
  Lanes read(Value buffer, Value position, int64_t count, Value mask = {});
  Value read(Value buffer, Index position) { return read(buffer, position, 1)[0]; }
  /// The mask under which this kernel may write to `buffer`. `write` heeds it.
  Value mayWrite(Value buffer);
  void write(Value buffer, Value position, ArrayRef<Value> values);
  Value getAddress(Value buffer, Value position, bool isWritten);

  struct SharedArray {
    Value pointer;
    Type element;
  };
  SharedArray allocateShared(Type element, int64_t count);
  Value read(SharedArray array, Index position);
  void write(SharedArray array, Index position, Value value);
  void barrier();
  /// Of a value of any width. The whole warp must take part.
  Value shuffle(gpu::ShuffleMode mode, Value value, Index lane);

private:
  /// The same arithmetic, modulo 2^32.
  Value narrow(Value position);
  int64_t getKnownFactor(Value position);
  int64_t choosePiece(Value buffer, Value position, int64_t count);
  void writePieces(Value buffer, Value position, ArrayRef<Value> values);

  Device &device;
  int64_t blocks, blockSize;
  Type indexType;
  gpu::GPUFuncOp function;
  Value thread, block, isUnspoiled;
  llvm::MapVector<Value, Value> parameters;
  DenseSet<Value> written;
  DenseMap<size_t, SmallVector<Operation *, 1>> computed;
  DenseMap<Value, int64_t> knownFactors;
  int sharedArrays = 0;
};

/// Erases the ops in `root` whose results nothing needs.
void eraseDeadCode(Operation *root);

} // namespace vmesh::cuda
