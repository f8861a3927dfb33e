//===- SourceModule.cpp - A module, with diagnostics that quote its text --===//

#include "SourceModule.h"

#include "vmesh/Pipelines/ParserLimits.h"
#include "vmesh/Pipelines/Pipelines.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "llvm/Support/WithColor.h"

namespace vmesh {

std::unique_ptr<llvm::MemoryBuffer> readSource(const std::string &path, raw_ostream &errors) {
  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> text = openInputFile(path, &problem);
  if (!text) {
    llvm::WithColor::error(errors, path) << problem << "\n";
    return nullptr;
  }
  if (std::optional<ParserLimit> hazard = findParserLimit(text->getBuffer())) {
    errors << text->getBufferIdentifier() << ":" << hazard->line << ":" << hazard->column << ": ";
    llvm::WithColor::error(errors) << hazard->message << "\n";
    return nullptr;
  }
  if (StringRef rest = text->getBuffer(); rest.consume_front("\xEF\xBB\xBF"))
    return llvm::MemoryBuffer::getMemBufferCopy(rest, text->getBufferIdentifier());
  return text;
}

SourceModule::SourceModule(std::unique_ptr<llvm::MemoryBuffer> text, raw_ostream &errors)
    : diagnostics(*sources, &context, errors) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  sources->AddNewSourceBuffer(std::move(text), llvm::SMLoc());
  module = parseSourceFile<ModuleOp>(sources, &context);
}

} // namespace vmesh
