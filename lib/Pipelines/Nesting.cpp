//===- Nesting.cpp - Text that is too deep to parse -----------------------===//

#include "vmesh/Pipelines/Nesting.h"

#include "vmesh/Base/Limits.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace vmesh {

/// The position of the closing quote, or of the end of the line if there is none.
static size_t skipString(llvm::StringRef text, size_t quote) {
  size_t at = quote + 1;
  while (at < text.size() && text[at] != '"' && text[at] != '\n')
    at += text[at] == '\\' ? 2 : 1;
  return at;
}

static TooDeep describe(llvm::StringRef before) {
  auto column = static_cast<unsigned>(before.size() - before.rfind('\n'));
  return {static_cast<unsigned>(before.count('\n') + 1), column,
          "brackets nest more than " + std::to_string(kMaxBracketDepth) + " deep"};
}

std::optional<TooDeep> findTooDeep(llvm::StringRef text) {
  if (mlir::isBytecode(llvm::MemoryBufferRef(text, "")))
    return std::nullopt;
  std::string open;
  for (size_t at = 0; at < text.size(); ++at) {
    char c = text[at];
    if (c == '"') {
      at = skipString(text, at);
    } else if (text.substr(at).starts_with("//")) {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (c == '(' || c == '[' || c == '{' || c == '<') {
      if (std::ssize(open) == kMaxBracketDepth)
        return describe(text.take_front(at));
      open.push_back(c);
    } else if (c == ')' || c == ']' || c == '}') {
      // This also closes each `<` that was a comparison.
      size_t match = open.find_last_not_of('<');
      open.resize(match == std::string::npos ? 0 : match);
    } else if (c == '>' && open.ends_with('<') && text[at - 1] != '-') {
      open.pop_back();
    }
  }
  return std::nullopt;
}

} // namespace vmesh
