//===- HostEmitter.h - The code around the kernels, as runtime calls ------===//
//
// Turns each function that has a memory plan into an rt::EntryFn, in which buffers are pointers.
// It emits what is the same on every device, and a back end adds the rest.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Codegen/CodeBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <bit>

namespace vmesh {

class HostEmitter {
public:
  virtual ~HostEmitter() = default;
  LogicalResult emitModule();

protected:
  explicit HostEmitter(ModuleOp module);

  /// Emits an op that HostEmitter does not know, and returns its result, which may be null.
  /// `operands` stand in for the op's own.
  virtual FailureOr<Value> emitOp(Operation *op, ValueRange operands) = 0;
  /// The buffer that kernels read for a constant.
  virtual Value emitConstant(DenseElementsAttr value) { return addConstant(value); }

  /// `function` is vmesh_rt_custom_call, or has its parameters.
  void emitCustomCall(StringRef function, kernel::CallOp op, ValueRange buffers);

  /// The types of a call, as the runtime reads them.
  static void encodeTypes(FunctionType type, SmallVectorImpl<int64_t> &words);

  /// Calls a function of the runtime, with the rank as its first argument.
  Value call(StringRef name, ArrayRef<Value> rest, Type result = {});
  /// An array that serves one call at a time, with room for the operands of any op in `scope`.
  Value addSlots(Operation *scope);
  /// Each operand takes an 8-byte slot of `array`, which by default is the entry function's.
  Value pack(ValueRange operands, Value array = {});
  /// For a memref.view or a kernel.view, whose starts count the elements of the whole buffer.
  Value emitView(Operation *view, ValueRange operands);
  SmallVector<Value> unpack(Value array, TypeRange types);

  LLVM::LLVMFuncOp declare(StringRef name, ArrayRef<Type> arguments, Type result);
  LLVM::LLVMFuncOp addFunction(const Twine &name, ArrayRef<Type> arguments, Type result = {});
  Value addConstant(DenseElementsAttr value);
  Value addString(StringRef text);
  /// A struct of the runtime, whose fields are all 64 bits wide, and some numbers straight after
  /// it.
  template <typename Struct>
  Value addStruct(const Struct &fields, ArrayRef<int64_t> trailing = {}) {
    auto words = llvm::to_vector(std::bit_cast<std::array<int64_t, sizeof fields / 8>>(fields));
    llvm::append_range(words, trailing);
    return addConstant(b.getI64TensorAttr(words));
  }
  Value getSite();

  SymbolTable symbols;
  CodeBuilder b;
  Type pointer, i64;

private:
  LogicalResult emitEntry(func::FuncOp function);
  LogicalResult rewrite(Operation *original, Operation *copy);
  void emitCollective(kernel::CollectiveOp op, ValueRange buffers);
  void emitMessage(kernel::MessageOp op, ValueRange operands);
  std::string number(const Twine &name);
  Value addGlobal(Type element, int64_t count, Attribute value);

  DenseMap<Attribute, LLVM::GlobalOp> globals;
  int64_t lastNumber = 0;
  /// Of the entry function that is being emitted.
  Value rank, slots;
};

} // namespace vmesh
