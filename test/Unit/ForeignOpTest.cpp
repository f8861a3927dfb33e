//===- ForeignOpTest.cpp - An op of another dialect joins by an interface -===//

#include "vmesh/Dialect/Comm/IR/CommOps.h"
#include "vmesh/ExecutionEngine/Executable.h"
#include "vmesh/Runtime/GlobalCall.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

namespace vmesh::test {
namespace {

/// The sum of the squares of the last dim. The op itself knows nothing of vmesh.
class EnergyOp : public Op<EnergyOp, OpTrait::OneResult, OpTrait::OneOperand> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EnergyOp)
  using Op::Op;
  static StringRef getOperationName() { return "guest.energy"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
};

class GuestDialect : public Dialect {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(GuestDialect)
  static StringRef getDialectNamespace() { return "guest"; }
  explicit GuestDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<GuestDialect>()) {
    addOperations<EnergyOp>();
  }
};

/// This is all that batching and sharding need.
struct EnergySignature : SignatureOpInterface::ExternalModel<EnergySignature, EnergyOp> {
  Signature getSignature(Operation *op) const {
    int64_t last = getNdim(op->getResult(0));
    return SignatureBuilder(op).parallelInAll(last).reduced(Combiner::Sum).operand(0, last).build();
  }
};

/// And this gives it a kernel.
struct EnergyElement : ElementalOpInterface::ExternalModel<EnergyElement, EnergyOp> {
  ElementCost getElementCost(Operation *) const { return ElementCost::Expensive; }
  Value emitElement(Operation *op, ElementEmitter &emitter, ValueRange index) const {
    Value input = op->getOperand(0);
    return emitter.reduce(Combiner::Sum, getElementType(input), getShape(input).back(),
                          [&](ValueRange k) -> Value {
                            SmallVector<Value> at(index);
                            at.push_back(k[0]);
                            Value x = emitter.read(input, at);
                            return arith::MulIOp::create(emitter.getBuilder(), x, x);
                          });
  }
};

} // namespace

TEST(ForeignOp, IsBatchedShardedAndCompiled) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.loadDialect<GuestDialect>();
  EnergyOp::attachInterface<EnergySignature, EnergyElement>(context);
  // Both dims are uneven, so the padding of the summed one must be masked.
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(R"(
    !x = !vmesh.tensor<3x5xi64, @mesh, [shard(0), shard(1)]>
    !y = !vmesh.tensor<3xi64, @mesh, [shard(0), replicate]>
    vmesh.mesh @mesh <dp = 2, tp = 2>
    func.func @main() -> !y {
      %flat = vmesh.arange start = 1 : tensor<15xi64>
      %x = vmesh.reshape %flat : (tensor<15xi64>) -> !x
      %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
      ^bb0(%row: tensor<5xi64>):
        %energy = "guest.energy"(%row) : (tensor<5xi64>) -> tensor<i64>
        vmesh.yield %energy : tensor<i64>
      } : (!x) -> !y
      return %y : !y
    })",
                                                             &context);
  ASSERT_TRUE(module);
  auto executable = Executable::compile(*module, "main", {});
  ASSERT_TRUE(succeeded(executable));
  const Explanation &plan = *(*executable)->getExplanation();
  ASSERT_EQ(plan.collectives.size(), 1U);
  EXPECT_EQ(plan.collectives[0].kind, "all_reduce");

  Result<std::unique_ptr<rt::World>> world = rt::createThreadWorld(plan.type.mesh);
  ASSERT_TRUE(world);
  Result<rt::GlobalCall> call = rt::GlobalCall::create(**world, (*executable)->getProgram());
  ASSERT_TRUE(call && call->run(/*seed=*/0));
  Result<std::vector<Array>> results = call->getResults();
  ASSERT_TRUE(results);
  EXPECT_EQ(results->front().str(), "[55, 330, 855]");
}

} // namespace vmesh::test
