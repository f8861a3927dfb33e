//===- Result.h - A value, or the message that says why there is none -----===//
//
// The layers that do not link LLVM report failure this way. The others emit MLIR diagnostics.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <string>
#include <variant>

namespace vmesh {

struct Error {
  std::string message;
};

template <typename T>
class [[nodiscard]] Result {
public:
  Result() = default;
  Result(T value) : state(std::move(value)) {}
  Result(Error error) : state(std::move(error)) {}

  explicit operator bool() const { return state.index() == 0; }
  T &operator*() { return *std::get_if<T>(&state); }
  T *operator->() { return std::get_if<T>(&state); }
  const Error &getError() const { return *std::get_if<Error>(&state); }

private:
  std::variant<T, Error> state;
};

/// `return {};` is success.
using Status = Result<std::monostate>;

} // namespace vmesh
