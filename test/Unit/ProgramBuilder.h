//===- ProgramBuilder.h - Draws valid programs ----------------------------===//
//
// An op asks for the operands that it needs. It gets a value in scope, or a new argument of @main
// that is passed in through the regions around it, so no draw is wasted on types that do not fit.
//
// Float arguments hold small whole numbers, on which sums and products are exact in any order. Each
// float carries bounds on its size and its error, which give its tolerance and keep inexact values
// away from ops that jump, such as compare and floor.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Choices.h"
#include "Harness.h"
#include "ModuleText.h"

#include <cmath>
#include <set>

namespace vmesh::test {

/// No element is greater than `size`, or further than `error` from the reference's. Only floats
/// keep track. Without any error they are whole numbers.
struct Bounds {
  double size = 0, error = 0;

  /// For a result that need not be a whole number. The builder adds its type's rounding error.
  Bounds inexact() const { return {size, error + 1e-30}; }
  Bounds operator+(Bounds other) const { return {size + other.size, error + other.error}; }
  Bounds operator*(double count) const { return {size * count, error * count}; }
  Bounds operator*(Bounds other) const {
    return {size * other.size, size * other.error + (other.size + other.error) * error};
  }
  /// For a result whose elements come from either. A size of NaN stays.
  Bounds operator|(Bounds other) const {
    return {std::isnan(other.size) ? other.size : std::max(size, other.size),
            std::max(error, other.error)};
  }
};

struct Tensor {
  ArrayType type;
  Bounds bounds;
  /// As the module spells the value and its type.
  std::string name, spelledType;
  /// It holds a random op's values as they were drawn, so P4 applies to its bits.
  bool isRandom = false;

  int64_t ndim() const { return std::ssize(type.shape); }
};
using Tensors = std::vector<Tensor>;

/// Sets of element types.
enum Kinds : uint8_t {
  Booleans = 1,
  Integers = 2,
  Floats = 4,
  Bits = Booleans | Integers,
  Numbers = Integers | Floats,
  AnyKind = Booleans | Numbers
};

struct Wanted {
  Kinds kinds = AnyKind;
  int64_t minNdim = 0;
  bool isExact = false;
};

/// A region or a function that is being written.
struct Scope {
  enum Kind : uint8_t { Captures, Function, BlackBox, Local };
  Kind kind = Captures;
  /// Set for a vmap.
  std::optional<int64_t> batchSize;
  /// Of a local_map: its axes, and the number of ranks along them.
  AxisSet axes = 0;
  int64_t groupSize = 1;

  /// What is passed in: the outer values, the dims that are mapped or split or else -1, and what
  /// they are inside.
  Tensors operands;
  Shape inDims;
  Tensors parameters;

  Tensors values, results;
  std::string body;
  bool hasRandomOp = false;
};

class ProgramBuilder;

/// How to write one op. See DrawOps.h.
struct OpDrawer {
  std::string name;
  int weight;
  /// Writes the op, or gives up if the operand that it got does not suit it.
  std::function<void(ProgramBuilder &, const std::string &name)> draw;
};
using OpTable = std::vector<OpDrawer>;
const OpTable &getOpTable();

struct DrawnProgram {
  Shape mesh;
  /// Its text lacks the mesh.
  Program program;
  Tensors results;
  /// Unless this is 0, @main is one vmap, and only its batch is split, by these axes.
  AxisSet batchAxes = 0;
  /// It has a local_map, so it is valid on no other mesh.
  bool needsItsMesh = false;

  Program onMesh(const Shape &sizes) const {
    return {spellMesh(sizes) + program.text, program.arguments, program.tolerances};
  }
};

class ProgramBuilder {
public:
  /// With `only`, a program has just that op, and vmaps around it.
  static DrawnProgram drawProgram(Choices &choices, const std::string &only = "");

  Choices &choose;

  ElementType drawElement(Kinds kinds);
  /// A size for a new dim of a tensor that has `elements` so far. It is small if that is large.
  int64_t drawSize(int64_t elements = 1);
  Shape drawShape(int64_t minNdim, int64_t maxNdim = 3, int64_t elements = 1);
  /// A sharded type, or a builtin one inside a black box.
  std::string drawConstraint(const ArrayType &type);

  Tensor pick(Wanted wanted = {});
  Tensor pickOfType(const ArrayType &type, bool isExact = false);
  /// A new argument of @main.
  Tensor addArgument(const ArrayType &type, Interval interval = {});

  /// Writes `op : (operand types) -> result types`. A result may get a constraint, unless its type
  /// is already spelled. `op` holds the operands' names.
  Tensors emitAll(const std::string &op, const Tensors &operands, Tensors results);
  Tensor emit(const std::string &op, const Tensors &operands, Tensor result) {
    return emitAll(op, operands, {std::move(result)}).front();
  }
  /// For an op whose types are written otherwise: `spell` gives its text from its typed results.
  Tensors emitCustom(const Tensors &operands, Tensors results,
                     llvm::function_ref<std::string(const Tensors &)> spell);
  /// Keeps a helper value from becoming an operand of other ops, or a result.
  Tensor hide(const Tensor &last);
  /// Tells the vmaps around that they hold a random op. False inside a black box, which may not.
  bool allowRandomOp();
  /// False inside a black box or a local_map, and where P2 forbids communication.
  bool allowLocalMap();
  void markUsed(const Tensors &tensors);
  /// The last line of a region.
  std::string yield(const Tensors &tensors);

  void open(Scope scope) { scopes.push_back(std::move(scope)); }
  /// Passes `outer` into the open scope, mapped or split along `batchDim`, or whole.
  Tensor pass(const Tensor &outer, int64_t batchDim = -1);
  /// Passes a new argument into the open vmap, as a batch of `example`.
  Tensor passNewBatch(const ArrayType &example);
  void drawOps(int least, int most);
  /// The scope's results include every value that nothing has used.
  Scope close();

  const Shape &getMesh() const { return drawn.mesh; }
  const Scope &getScope() const { return scopes.back(); }
  int64_t getDepth() const { return std::ssize(scopes) - 1; }
  /// False for the vmap of a program in which only the batch is split.
  bool mayMapAnyValue() const { return !drawn.batchAxes || getDepth() > 0; }
  /// Adds a function to the module, and gives its name.
  std::string addFunction(const Scope &scope);
  /// Declares the harness's C symbol @reverse. False if it is already declared for another type.
  bool declareReverse(const ArrayType &type);

private:
  explicit ProgramBuilder(Choices &choices) : choose(choices) {}

  bool isInBlackBox() const;
  AxisSet getLocalAxes() const;
  int64_t getElementBudget() const;
  std::optional<Tensor> pickExisting(llvm::function_ref<bool(const Tensor &)> fits);
  Tensor supply(size_t depth, const ArrayType &type, Interval interval, bool mustBeBatched,
                int64_t batchDim = -1);
  Tensor passInto(Scope &scope, const Tensor &outer, int64_t batchDim);
  std::string makeName() { return text("%v", numNames++); }

  DrawnProgram drawn;
  std::string only;
  std::vector<Scope> scopes;
  std::vector<std::string> arguments;
  std::string functions;
  std::optional<ArrayType> reversedType;
  std::set<std::string> used;
  int numNames = 0;
};

std::string spellNames(const Tensors &tensors);
std::string spellTypes(const Tensors &tensors);
/// `%a: type, %b: type`
std::string spellParameters(const Tensors &tensors);

} // namespace vmesh::test
