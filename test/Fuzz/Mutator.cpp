//===- Mutator.cpp - Edits that often leave a module valid ----------------===//
//
// A changed byte nearly always ends in the lexer. So the edits are of tokens, and half of them are
// made wherever the same tokens stand, which keeps the types of a value and its uses in step.
//
//===----------------------------------------------------------------------===//

#include "Mutator.h"

#include "vmesh/Dialect/Comm/IR/CommOps.h"

#include "llvm/ADT/StringExtras.h"

#include <random>

namespace vmesh::fuzz {

using Tokens = std::vector<std::string>;

/// Words that can stand for each other.
static std::vector<Tokens> listFamilies() {
  std::vector<Tokens> families = {
      {"i1", "i8", "i16", "i32", "i64", "ui8", "ui32", "ui64", "f16", "bf16", "f32", "f64",
       "complex<f32>", "complex<f64>", "index", "i4", "f80"},
      {"replicate", "shard(0)", "shard(1)", "shard(2)", "partial(sum)", "partial(avg)",
       "partial(max)", "partial(prod)"},
      {"sum", "avg", "max", "min", "prod"},
      {"error", "same", "different"},
      {"none", "0", "1", "-1"},
      {"true", "false"},
  };
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<VMeshDialect, comm::CommDialect>();
  std::map<StringRef, Tokens> ops;
  for (RegisteredOperationName op : context.getRegisteredOperations())
    ops[op.getDialectNamespace()].push_back(op.getStringRef().str());
  llvm::append_range(families, llvm::make_second_range(ops));
  return families;
}

static Tokens tokenize(StringRef text) {
  auto isInName = [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; };
  Tokens tokens;
  while (!text.empty()) {
    bool isInShape = text[0] == 'x' && !tokens.empty() &&
                     (llvm::isDigit(tokens.back()[0]) || tokens.back() == "?");
    size_t size = 1;
    if (llvm::isDigit(text[0]))
      size = text.find_first_not_of("0123456789.");
    else if (text.starts_with("shard(") || text.starts_with("partial("))
      size = std::min(text.find(')'), text.size()) + 1;
    else if (!isInShape && (isInName(text[0]) || StringRef("%@!#^").contains(text[0])))
      size = text.find_if_not(isInName, 1);
    tokens.push_back(text.take_front(size).str());
    text = text.substr(size);
  }
  return tokens;
}

namespace {

class Mutator {
public:
  Mutator(StringRef text, unsigned seed) : tokens(tokenize(text)), random(seed) {}

  std::string run() {
    if (tokens.empty())
      return "";
    switch (below(10)) {
    case 0:
      return editLines();
    case 1:
      editSpan();
      break;
    case 2:
      editDims();
      break;
    case 3:
    case 4:
    case 5:
      editNumber();
      break;
    default:
      editWord();
    }
    return llvm::join(tokens, "");
  }

private:
  size_t below(size_t count) { return random() % count; }
  std::string oneOf(const Tokens &options) { return options[below(options.size())]; }

  /// The position of some token for which `fits` holds, or else of any.
  size_t pick(function_ref<bool(size_t)> fits) {
    auto found = llvm::filter_to_vector(llvm::to_vector(llvm::seq(tokens.size())), fits);
    return found.empty() ? below(tokens.size()) : found[below(found.size())];
  }

  /// Puts `text` in place of a span, and perhaps of all that are equal to it.
  void replace(size_t start, size_t count, const std::string &text, bool isEverywhere) {
    count = std::min(count, tokens.size() - start);
    Tokens old(tokens.begin() + start, tokens.begin() + start + count);
    for (size_t at = 0; at + count <= tokens.size(); ++at) {
      if (at == start || (isEverywhere && std::equal(old.begin(), old.end(), &tokens[at]))) {
        std::fill_n(&tokens[at], count, "");
        tokens[at] = text;
      }
    }
  }

  bool isNumber(size_t at) const { return llvm::isDigit(tokens[at][0]); }
  bool isDim(size_t at) const { return at + 1 < tokens.size() && tokens[at + 1] == "x"; }

  void editNumber() {
    static const Tokens kEdges = {"-1",
                                  "-2",
                                  "16",
                                  "17",
                                  "64",
                                  "257",
                                  "4096",
                                  "65537",
                                  "?",
                                  "2147483648",
                                  "4294967297",
                                  "281474976710656",
                                  "1.0e30",
                                  "0.0",
                                  "9223372036854775807",
                                  "-9223372036854775808"};
    size_t at = pick([&](size_t i) { return isNumber(i); });
    std::string number = below(3) ? std::to_string(below(9)) : oneOf(kEdges);
    if (isDim(at) && below(2))
      return replace(at, 2, number + "x", true);
    replace(at, 1, number, below(2));
  }

  void editDims() {
    size_t at = pick([&](size_t i) { return isDim(i); });
    replace(at, 2, below(2) ? "" : tokens[at] + "x" + std::to_string(below(4)) + "x", true);
  }

  void editWord() {
    static const std::vector<Tokens> kFamilies = listFamilies();
    size_t at = pick([&](size_t i) { return tokens[i].size() > 1 && !isNumber(i); });
    for (const Tokens &family : kFamilies)
      if (llvm::is_contained(family, tokens[at]))
        return replace(at, 1, oneOf(family), below(2));
    char sigil = tokens[at][0];
    size_t other = pick([&](size_t i) {
      return llvm::isAlpha(sigil) ? llvm::isAlpha(tokens[i][0]) : tokens[i][0] == sigil;
    });
    replace(at, 1, std::string(tokens[other]), sigil != '%' && below(2));
  }

  /// Drops a few tokens, repeats them, or copies others over them.
  void editSpan() {
    auto read = [&](size_t start, size_t count) {
      return llvm::join(ArrayRef(tokens).drop_front(start).take_front(count), "");
    };
    size_t at = below(tokens.size()), count = 1 + below(8);
    Tokens options = {"", read(at, count) + read(at, count), read(below(tokens.size()), count)};
    replace(at, count, oneOf(options), below(2));
  }

  std::string editLines() {
    std::string text = llvm::join(tokens, "");
    auto lines = llvm::to_vector(llvm::split(text, '\n'));
    size_t first = below(lines.size()), second = below(lines.size());
    if (below(2))
      lines.erase(&lines[first]);
    else if (below(2))
      std::swap(lines[first], lines[second]);
    else
      lines[first] = lines[second];
    return llvm::join(lines, "\n");
  }

  Tokens tokens;
  std::mt19937 random;
};

} // namespace

std::string mutateModule(StringRef text, unsigned seed) { return Mutator(text, seed).run(); }

} // namespace vmesh::fuzz
