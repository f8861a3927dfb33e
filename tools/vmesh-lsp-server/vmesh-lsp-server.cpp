//===- vmesh-lsp-server.cpp - MLIR's language server, with vmesh's dialects ===//

#include "ToolProcess.h"
#include "vmesh/Pipelines/Pipelines.h"

#include "mlir/InitAllDialects.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  vmesh::registerDialects(registry);
  vmesh::setVersionPrinter();
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
