//===- DrawFactoryOps.cpp - Factories and random ops ----------------------===//

#include "DrawOps.h"

namespace vmesh::test {

using enum ElementType;

static Tensor emitFactory(ProgramBuilder &b, Name op, Tensor result) {
  return b.emitCustom({}, {std::move(result)}, [&](const Tensors &typed) {
    return op + " {implicit_replication} : " + spellTypes(typed);
  })[0];
}

Tensor scalar(ProgramBuilder &b, ElementType element, int64_t value) {
  return b.hide(emitFactory(b, text("vmesh.full ", value), {{element, {}}, {1.0 * value}}));
}

static void drawFull(ProgramBuilder &b, Name op) {
  emitFactory(b, op + " 1", {{b.drawElement(AnyKind), b.drawShape(0)}, {1}});
}

static void drawArange(ProgramBuilder &b, Name op) {
  ArrayType type{b.drawElement(Numbers), b.drawShape(1, 1)};
  emitFactory(b, op + b.choose.oneOf({"", " start = 3 step = 2"}),
              {type, {2.0 * type.shape[0] + 3}});
}

static void drawEye(ProgramBuilder &b, Name op) {
  emitFactory(b, op, {{b.drawElement(AnyKind), b.drawShape(2, 2)}, {1}});
}

static void drawConstant(ProgramBuilder &b, Name op) {
  ArrayType type{b.drawElement(Numbers), {b.choose.between(1, 3), b.choose.between(1, 7)}};
  std::string rows = commas(llvm::seq(type.shape[0]), [&](int64_t row) {
    auto spell = [&](int64_t i) {
      return text((3 * row + i) % 5, isFloat(type.element) ? ".0" : "");
    };
    return "[" + commas(llvm::seq(type.shape[1]), spell) + "]";
  });
  b.emitCustom({}, {{type, {4}}}, [&](const Tensors &typed) {
    return text(op, " {implicit_replication} dense<[", rows, "]> : ", spellType(type),
                spellTypes(typed) == spellType(type) ? "" : " -> " + spellTypes(typed));
  });
}

static Tensor drawKey(ProgramBuilder &b) {
  Tensor key{.type = {U64, {}}, .spelledType = "tensor<ui64>"};
  std::string op = text("vmesh.key stream = ", b.choose.below(3));
  Tensor plain = b.hide(b.emitCustom({}, {key}, [&](const Tensors &) { return op; })[0]);
  if (!b.choose.chance(20))
    return plain;
  Tensors operands = {plain, b.pickOfType({I64, {}})};
  return b.hide(b.emit("vmesh.fold_in " + spellNames(operands), operands, key));
}

static void drawFromKey(ProgramBuilder &b, Name op) {
  Tensors operands = {drawKey(b), b.pickOfType({I64, b.drawShape(0)})};
  ElementType element = op == "vmesh.fold_in" ? U64 : b.choose.oneOf({U32, U64});
  b.emit(op + " " + spellNames(operands), operands, {{element, operands[1].type.shape}});
}

static OpDrawer initialiser(Name name, const char *options, int64_t minNdim) {
  return {name, 2, [=](ProgramBuilder &b, Name op) {
            ArrayType type{b.drawElement(Floats), b.drawShape(minNdim)};
            // A fan of zero has no std.
            if ((minNdim > 0 && countElements(type.shape) == 0) || !b.allowRandomOp())
              return;
            Tensor key = drawKey(b);
            emitFactory(b, text(op, " ", key.name, b.choose.oneOf({"", options})),
                        {.type = type, .bounds = Bounds{8}.inexact(), .isRandom = true});
          }};
}

static void drawDropout(ProgramBuilder &b, Name op) {
  if (!b.allowRandomOp())
    return;
  Tensor x = b.pick({Floats}), key = drawKey(b);
  b.emit(text(op, " ", key.name, ", ", x.name, " p = ", b.choose.oneOf({"0.5", "0.25"})), {x},
         {x.type, (x.bounds * 2).inexact()});
}

OpTable listFactoryOps() {
  return {
      {"vmesh.full", 2, drawFull},
      {"vmesh.arange", 3, drawArange},
      {"vmesh.eye", 2, drawEye},
      {"vmesh.constant", 2, drawConstant},
      {"vmesh.fold_in", 1, drawFromKey},
      {"vmesh.random_bits", 2, drawFromKey},
      initialiser("vmesh.uniform", " low = -1.0 high = 2.0", 0),
      initialiser("vmesh.normal", " mean = 1.5 std = 0.5", 0),
      initialiser("vmesh.trunc_normal", " low = -1.0 high = 0.5", 0),
      initialiser("vmesh.kaiming_uniform", " fan_out", 2),
      initialiser("vmesh.kaiming_normal", " gain = 0.5", 2),
      initialiser("vmesh.xavier_uniform", " gain = 0.5", 2),
      initialiser("vmesh.xavier_normal", " gain = 0.5", 2),
      {"vmesh.dropout", 4, drawDropout},
  };
}

} // namespace vmesh::test
