//===- Tensor.cpp - The interpreter's values ------------------------------===//

#include "Tensor.h"

#include "Arithmetic.h"

namespace vmesh::reference {

/// Calls `visit` with a zero of the C++ type that stores a whole element.
template <typename Visitor>
static auto visitStoredType(ElementType type, Visitor &&visit) {
  if (!isComplex(type))
    return visitElementType(type, visit);
  return type == ElementType::C64 ? visit(std::complex<float>()) : visit(Complex());
}

ElementType getWideType(ElementType type) {
  if (isComplex(type))
    return ElementType::C128;
  return visitElementType(type, []<typename Stored>(Stored) {
    if constexpr (std::is_integral_v<Stored>)
      return std::is_signed_v<Stored> ? ElementType::I64 : ElementType::U64;
    else
      return ElementType::F64;
  });
}

template <typename T>
T Tensor::get(int64_t position) const {
  return visitStoredType(getElementType(), [&]<typename Stored>(Stored) {
    // An input file or a C symbol may hold any byte where a boolean belongs.
    if constexpr (std::is_same_v<Stored, bool>)
      return convert<T>(data()[position] != std::byte{0});
    else
      return convert<T>(reinterpret_cast<const Stored *>(data())[position]);
  });
}

template <typename T>
void Tensor::set(int64_t position, T value) {
  visitStoredType(getElementType(), [&]<typename Stored>(Stored) {
    reinterpret_cast<Stored *>(data())[position] = convert<Stored>(value);
  });
}

template double Tensor::get(int64_t) const;
template int64_t Tensor::get(int64_t) const;
template uint64_t Tensor::get(int64_t) const;
template Complex Tensor::get(int64_t) const;
template void Tensor::set(int64_t, Complex);
template void Tensor::set(int64_t, double);
template void Tensor::set(int64_t, int64_t);
template void Tensor::set(int64_t, uint64_t);

void Tensor::copySlices(int64_t dim, int64_t to, const Tensor &source, int64_t from,
                        int64_t count) {
  int64_t numRuns = countElements(getShape().take_front(dim));
  int64_t length = countElements(getShape().drop_front(dim + 1));
  if (count * length == 0)
    return;
  for (int64_t i = 0; i < numRuns; ++i)
    copy((i * getShape()[dim] + to) * length, source, (i * source.getShape()[dim] + from) * length,
         count * length);
}

void Tensor::fill(Attribute number) {
  auto setAll = [&](auto value) {
    for (int64_t i = 0, count = getNumElements(); i < count; ++i)
      set(i, value);
  };
  // An integer does not go by way of double, which would round it twice.
  auto integer = dyn_cast_if_present<IntegerAttr>(number);
  if (!integer)
    setAll(getNumber<double>(number));
  else if (integer.getType().isUnsignedInteger())
    setAll(getNumber<uint64_t>(integer));
  else
    setAll(getNumber<int64_t>(integer));
}

void Tensor::assign(const Tensor &source) {
  int64_t count = getNumElements();
  if (source.getElementType() == getElementType()) {
    copy(0, source, 0, count);
    return;
  }
  source.visitWideType([&]<typename T>(T) {
    for (int64_t i = 0; i < count; ++i)
      set(i, source.get<T>(i));
  });
}

} // namespace vmesh::reference
