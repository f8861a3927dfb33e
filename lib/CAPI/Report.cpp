//===- Report.cpp - What the compiler has to say, as JSON -----------------===//

#include "Report.h"

#include "vmesh/Dialect/VMesh/IR/MeshOps.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"
#include "vmesh/Runtime/Types.h"

namespace vmesh::capi {

namespace json = llvm::json;

/// Names and paths are the user's, and may hold any bytes.
static json::Value toText(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

static json::Array toTexts(ArrayRef<std::string> texts) {
  return json::Array(llvm::map_range(texts, toText));
}

static StringRef getName(DiagnosticSeverity severity) {
  switch (severity) {
  case DiagnosticSeverity::Note:
    return "note";
  case DiagnosticSeverity::Remark:
    return "remark";
  case DiagnosticSeverity::Warning:
    return "warning";
  case DiagnosticSeverity::Error:
    break;
  }
  return "error";
}

void Report::addMessage(StringRef severity, StringRef message, Location loc) {
  json::Object entry{{"severity", toText(severity)}, {"message", toText(message)}};
  if (auto place = loc->findInstanceOf<FileLineColLoc>()) {
    entry["file"] = toText(place.getFilename());
    entry["line"] = place.getLine();
    entry["column"] = place.getColumn();
  }
  diagnostics.push_back(std::move(entry));
  text +=
      (Twine(text.empty() ? "" : "\n") + describeLocation(loc) + ": " + severity + ": " + message)
          .str();
}

void Report::addDiagnostic(const Diagnostic &diagnostic) {
  constexpr int kMaxCallers = 8;
  Location loc = diagnostic.getLocation();
  addMessage(getName(diagnostic.getSeverity()), diagnostic.str(), loc);
  for (int depth = 0; depth < kMaxCallers; ++depth) {
    auto call = loc->findInstanceOf<CallSiteLoc>();
    if (!call)
      break;
    loc = call.getCaller();
    addMessage("note", "called from", loc);
  }
  for (const Diagnostic &note : diagnostic.getNotes())
    addMessage("note", note.str(), note.getLocation());
}

void Report::noteMeshes(ModuleOp module) {
  for (MeshOp mesh : module.getOps<MeshOp>()) {
    auto names = mesh.getAxisNames().getAsValueRange<StringAttr>();
    meshes.push_back({{names.begin(), names.end()}, mesh.getShape()});
  }
}

static json::Object describe(const Explanation &explanation) {
  json::Array collectives, fallbacks, routines;
  for (const Explanation::Collective &collective : explanation.collectives)
    collectives.push_back(json::Object{{"kind", toText(collective.kind)},
                                       {"axes", toTexts(collective.axes)},
                                       {"bytes", collective.input.getByteSize()},
                                       {"location", toText(collective.location)},
                                       {"reason", toText(collective.reason)},
                                       {"count", collective.count},
                                       {"sentBytes", collective.sentBytes},
                                       {"seconds", collective.seconds}});
  for (const Explanation::Fallback &fallback : explanation.fallbacks)
    fallbacks.push_back(json::Object{{"callee", toText(fallback.callee)},
                                     {"location", toText(fallback.location)},
                                     {"examples", fallback.examples},
                                     {"inLoop", fallback.isInLoop}});
  for (const Explanation::Routine &routine : explanation.routines)
    routines.push_back(json::Object{{"title", toText(routine.title)},
                                    {"op", toText(routine.op)},
                                    {"library", toText(routine.library)},
                                    {"location", toText(routine.location)},
                                    {"count", routine.count},
                                    {"plan", toText(routine.describePlan())}});
  json::Array placements;
  for (const rt::ShardedArrayType &argument : explanation.type.arguments)
    placements.push_back(
        json::Array(llvm::map_range(argument.geometry.getPlacements(), [](Placement each) {
          return each.isShard() ? each.getDim() : int64_t{-1};
        })));
  std::string text, html;
  llvm::raw_string_ostream textOut(text), htmlOut(html);
  explanation.printText(textOut);
  explanation.printHtml(htmlOut);
  return json::Object{{"collectives", std::move(collectives)},
                      {"fallbacks", std::move(fallbacks)},
                      {"routines", std::move(routines)},
                      {"bytesPerRank", explanation.type.getBytesPerRank()},
                      {"temporaryBytes", explanation.type.arenaBytes},
                      {"flops", explanation.flops},
                      {"seconds", explanation.seconds},
                      {"placements", std::move(placements)},
                      {"text", toText(text)},
                      {"html", toText(html)}};
}

void Report::addObject(const ObjectCode &object, bool listsSteps) {
  const MeshShape &shape = object.type.mesh;
  const auto mesh = llvm::find_if(meshes, [&](const Mesh &declared) {
    return rt::isSame(declared.shape, shape) &&
           (!object.explanation || declared.names == object.explanation->axisNames);
  });
  json::Array axes;
  for (size_t axis = 0; mesh != meshes.end() && axis < shape.getNumAxes(); ++axis)
    axes.push_back(json::Array{toText(mesh->names[axis]), shape.getAxisSize(axis)});
  fields["axes"] = std::move(axes);
  fields["customCalls"] = toTexts(object.customCalls);
  if (object.explanation)
    fields["explanation"] = describe(*object.explanation);
  if (object.explanation && listsSteps)
    fields["steps"] = json::Array(llvm::map_range(
        object.explanation->steps, [](const Explanation::Step &step) -> json::Value {
          return json::Object{{"name", toText(step.name)},
                              {"location", toText(step.location)},
                              {"seconds", step.seconds},
                              {"collective", step.collective}};
        }));
}

std::string Report::toJson() const {
  json::Object all = fields;
  all["diagnostics"] = json::Array(diagnostics);
  std::string printed;
  llvm::raw_string_ostream(printed) << json::Value(std::move(all));
  return printed;
}

} // namespace vmesh::capi
