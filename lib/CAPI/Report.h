//===- Report.h - What the compiler has to say, as JSON -------------------===//

#pragma once

#include "vmesh/ExecutionEngine/ObjectCode.h"

#include "llvm/Support/JSON.h"

namespace vmesh::capi {

/// Builds what vmesh_compiler_report describes.
class Report {
public:
  void addDiagnostic(const Diagnostic &diagnostic);
  /// Lowering erases the meshes, so this comes first.
  void noteMeshes(ModuleOp module);
  void noteThatShapesAreNeeded() { fields["needsShapes"] = true; }
  void addObject(const ObjectCode &object, bool listsSteps);

  /// The diagnostics, one on each line.
  const std::string &getText() const { return text; }
  std::string toJson() const;

private:
  void addMessage(StringRef severity, StringRef message, Location loc);

  struct Mesh {
    std::vector<std::string> names;
    MeshShape shape;
  };
  std::vector<Mesh> meshes;
  llvm::json::Array diagnostics;
  llvm::json::Object fields;
  std::string text;
};

} // namespace vmesh::capi
