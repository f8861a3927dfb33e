//===- DrawSlidingOps.cpp - Convolutions and pools ------------------------===//

#include "DrawOps.h"

namespace vmesh::test {

namespace {

/// What conv and pool share.
struct Sliding {
  /// The input's, with a number of windows for each dim of the image.
  Shape shape;
  Shape window, strides, padding, dilations;

  std::string spell() const {
    return text(" strides = ", spellDims(strides), " padding = ", spellDims(padding));
  }
};

} // namespace

/// Slides over the last `ndim` dims, none of them empty. Without dilation, no window is all
/// padding.
static Sliding drawSliding(ProgramBuilder &b, const Shape &shape, int64_t ndim,
                           int64_t maxDilation) {
  Sliding sliding{shape};
  for (int64_t &room : llvm::drop_begin(sliding.shape, shape.size() - ndim)) {
    int64_t stride = b.choose.between(1, 3), dilation = b.choose.between(1, maxDilation);
    int64_t size = b.choose.between(1, std::min<int64_t>((room - 1) / dilation + 1, 3));
    int64_t padding = b.choose.between(0, size / 2);
    room = countWindows(room + 2 * padding, size, stride, dilation);
    sliding.window.push_back(size);
    sliding.strides.push_back(stride);
    sliding.padding.push_back(padding);
    sliding.dilations.push_back(dilation);
  }
  return sliding;
}

static void drawConv(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({Numbers, 2});
  if (countElements(x.type.shape) == 0)
    return;
  int64_t ndim = b.choose.between(1, std::min<int64_t>(x.ndim() - 1, 2));
  Sliding sliding = drawSliding(b, x.type.shape, ndim, /*maxDilation=*/2);
  int64_t &channels = sliding.shape[x.ndim() - ndim - 1];
  int64_t depth = channels * countElements(sliding.window);
  Shape weightShape = {b.drawSize(countElements(x.type.shape)), channels};
  llvm::append_range(weightShape, sliding.window);
  channels = weightShape[0];
  Tensor weight = b.pickOfType({x.type.element, weightShape});
  b.emit(text(op, " ", spellNames({x, weight}), sliding.spell(),
              " dilations = ", spellDims(sliding.dilations)),
         {x, weight}, {{x.type.element, sliding.shape}, x.bounds * weight.bounds * depth});
}

static void drawPool(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 1});
  if (countElements(x.type.shape) == 0)
    return;
  int64_t ndim = b.choose.between(1, std::min<int64_t>(x.ndim(), 2));
  Sliding sliding = drawSliding(b, x.type.shape, ndim, /*maxDilation=*/1);
  const char *combiner =
      b.choose.oneOf({"max", "min", "sum", "prod", isFloat(x.type.element) ? "avg" : "max"});
  b.emit(text(op, " ", combiner, " ", x.name, " window = ", spellDims(sliding.window),
              sliding.spell()),
         {x},
         {{x.type.element, sliding.shape},
          ofCombined(x.bounds, combiner, countElements(sliding.window))});
}

/// The three ops are one sum of products, and differ in which of its tensors is the result.
static void drawConvolution(ProgramBuilder &b, Name op) {
  enum Role : uint8_t { Image, Weight, Output };
  Role made = op.ends_with("input_grad") ? Image : op.ends_with("weight_grad") ? Weight : Output;
  Shape image = b.drawShape(1, 2, /*elements=*/16);
  if (countElements(image) == 0)
    return;
  Sliding sliding = drawSliding(b, image, std::ssize(image), /*maxDilation=*/2);
  Terms terms = drawTerms(b,
                          {{'g', {Image, Weight, Output}},
                           {'n', {Image, Output}},
                           {'c', {Image, Weight}},
                           {'o', {Weight, Output}}},
                          countElements(image));
  llvm::append_range(terms.shapes[Image], image);
  llvm::append_range(terms.shapes[Weight], sliding.window);
  llvm::append_range(terms.shapes[Output], sliding.shape);

  ElementType element = b.drawElement(b.choose.chance(90) ? Floats : Numbers);
  Role left = made == Image ? Output : Image, right = made == Weight ? Output : Weight;
  Tensors operands = {b.pickOfType({element, terms.shapes[left]}),
                      b.pickOfType({element, terms.shapes[right]})};
  int64_t depth =
      terms.countSummed(made) * countElements(made == Weight ? sliding.shape : sliding.window);
  b.emit(text(op, " \"", terms.letters[left], ",", terms.letters[right], "->", terms.letters[made],
              "\" ", spellNames(operands), sliding.spell(),
              " dilations = ", spellDims(sliding.dilations)),
         operands,
         {{drawAccumulator(b, element), terms.shapes[made]},
          operands[0].bounds * operands[1].bounds * depth});
}

OpTable listSlidingOps() {
  return {
      {"vmesh.conv", 2, drawConv},
      {"vmesh.convolution", 2, drawConvolution},
      {"vmesh.convolution_input_grad", 2, drawConvolution},
      {"vmesh.convolution_weight_grad", 2, drawConvolution},
      {"vmesh.pool", 4, drawPool},
  };
}

} // namespace vmesh::test
