//===- ParserLimits.cpp - Text on which MLIR's parser would crash ---------===//

#include "vmesh/Pipelines/ParserLimits.h"

#include "vmesh/Base/Limits.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace vmesh {

/// The position of the closing quote, or of the end of the line if there is none.
static size_t skipString(llvm::StringRef text, size_t quote) {
  size_t at = quote + 1;
  while (at < text.size() && text[at] != '"' && text[at] != '\n')
    at += text[at] == '\\' ? 2 : 1;
  return at;
}

/// From the next token on.
static llvm::StringRef skipSpace(llvm::StringRef text) {
  constexpr llvm::StringLiteral kSpace = llvm::StringLiteral::withInnerNUL(" \t\r\n\0");
  for (text = text.ltrim(kSpace); text.starts_with("//");)
    text = text.substr(text.find_first_of("\r\n")).ltrim(kSpace);
  return text;
}

static bool consume(llvm::StringRef &text, llvm::StringRef token) {
  if (!text.consume_front(token))
    return false;
  text = skipSpace(text);
  return true;
}

/// The parser asks `index` for a width, which it does not have.
static bool startsArrayOfIndex(llvm::StringRef text) {
  return consume(text, "array") && consume(text, "<") && text.starts_with("index");
}

/// linalg's reduce, transpose and broadcast go on with a list that they have failed to parse.
static bool startsMalformedDims(llvm::StringRef text) {
  if (!(consume(text, "dimensions") || consume(text, "permutation")) || !consume(text, "="))
    return false;
  if (!consume(text, "["))
    return true;
  if (text.starts_with("]"))
    return false;
  do {
    consume(text, "-");
    if (uint32_t dim = 0; text.consumeInteger(text.consume_front("0x") ? 16 : 10, dim))
      return true;
    text = skipSpace(text);
  } while (consume(text, ","));
  return !text.starts_with("]");
}

/// In tensor.pad the least i64 stands for an operand, and nothing checks that there is one.
static bool startsLeastPadding(llvm::StringRef text) {
  if (!(consume(text, "low") || consume(text, "high")) || !consume(text, "["))
    return false;
  llvm::StringRef amounts = text.take_until([](char c) { return c == '[' || c == ']'; });
  return amounts.contains("9223372036854775808") || amounts.contains("0x8000000000000000");
}

static ParserLimit describe(llvm::StringRef before, std::string message) {
  auto column = static_cast<unsigned>(before.size() - before.rfind('\n'));
  return {static_cast<unsigned>(before.count('\n') + 1), column, std::move(message)};
}

std::optional<ParserLimit> findParserLimit(llvm::StringRef text) {
  if (mlir::isBytecode(llvm::MemoryBufferRef(text, "")))
    return std::nullopt;
  std::string open;
  char previous = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    char c = text[at];
    // As opposed to the name of an attribute, an alias or a value, or the end of a longer word.
    bool startsClause =
        at > 0 && !llvm::StringRef("{,").contains(previous) &&
        (llvm::isSpace(text[at - 1]) || llvm::StringRef(")}").contains(text[at - 1]));
    if (!llvm::isSpace(c) && c != '/')
      previous = c;
    if (c == '"') {
      at = skipString(text, at);
    } else if (text.substr(at).starts_with("//")) {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (startsArrayOfIndex(text.substr(at))) {
      return describe(text.take_front(at), "an array cannot hold 'index'; use i64");
    } else if (startsClause && startsMalformedDims(text.substr(at))) {
      return describe(text.take_front(at), "expected a list of dims, such as [1, 0]");
    } else if (startsLeastPadding(text.substr(at))) {
      return describe(text.take_front(at), "this amount of padding is out of range");
    } else if (c == '(' || c == '[' || c == '{' || c == '<') {
      if (std::ssize(open) == kMaxBracketDepth)
        return describe(text.take_front(at),
                        "brackets nest more than " + std::to_string(kMaxBracketDepth) + " deep");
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
