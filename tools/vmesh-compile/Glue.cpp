//===- Glue.cpp - The C that goes around a compiled function --------------===//

#include "Glue.h"

#include "vmesh/Codegen/Symbols.h"
#include "vmesh/Runtime/Library.h"
#include "vmesh/Runtime/Types.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace vmesh {

using llvm::formatv;

bool isPlainName(StringRef name) {
  return !name.empty() && !llvm::isDigit(name.front()) &&
         llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

static std::string describeEntry(const ObjectCode &object) {
  const rt::EntryType &type = object.type;
  std::string text =
      formatv(" * It runs on {0}, on a mesh of {1}.\n",
              object.device == rt::DeviceKind::Cpu ? "the CPU" : "CUDA", rt::describe(type.mesh));
  for (auto [index, argument] : llvm::enumerate(type.arguments))
    text += formatv(" *   argument {0}: {1}{2}\n", index, rt::describe(argument),
                    type.isDonated[index] ? ", donated" : "");
  for (auto [index, result, donor] : llvm::enumerate(type.results, type.donors))
    text += formatv(" *   result {0}: {1}{2}\n", index, rt::describe(result),
                    donor ? ", in the memory of argument " + std::to_string(*donor) : "");
  return text;
}

std::string writeHeader(StringRef name, const ObjectCode &object) {
  return formatv(R"(/* Written by vmesh-compile. */

#ifndef VMESH_COMPILED_{0}_H
#define VMESH_COMPILED_{0}_H

#include "vmesh-c/runtime.h"

#ifdef __cplusplus
extern "C" {{
#endif

enum {{ {0}_num_arguments = {1}, {0}_num_results = {2} };

/* Gives the program, for vmesh_call, or says why it cannot run here. The caller frees it.
 *
{3} */
vmesh_error *{0}_load(vmesh_program **program);

#ifdef __cplusplus
}
#endif

#endif
)",
                 name, object.type.arguments.size(), object.type.results.size(),
                 describeEntry(object));
}

std::string writeLoader(StringRef name, const ObjectCode &object, StringRef cpuFeatures) {
  std::string text = "#include <stdint.h>\n";
  // With a label the user's name is only a symbol, so it may be a keyword or a builtin of C.
  for (auto [index, callee] : llvm::enumerate(object.customCalls))
    text += formatv(R"(
void *body{0}(void *, int64_t, void *, int64_t) __asm__("{1}");
void *{2}{1}(void *a, int64_t b, void *c, int64_t d) {{ return body{0}(a, b, c, d); }
)",
                    index, callee, kCustomCallPrefix);
  std::string type = rt::serialize(object.type);
  text += formatv(R"(
void {1}(void *, void *);
void *vmesh_rt_load(int64_t, void *, void (*)(void *, void *), int64_t, const char *, const void *,
                    int64_t);
static const unsigned char type[] = {{ {5:$[,]@[d]} };
void *{0}_load(void *program) {{
  return vmesh_rt_load({2}, program, {1}, {3}, "{4}", type, sizeof type);
}
)",
                  name, object.entrySymbol, rt::kAbiVersion, static_cast<int>(object.device),
                  cpuFeatures,
                  llvm::make_range(StringRef(type).bytes_begin(), StringRef(type).bytes_end()));
  return text;
}

} // namespace vmesh
