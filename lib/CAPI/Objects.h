//===- Objects.h - Object code as the bytes that the C API hands out ------===//

#pragma once

#include "vmesh/Base/Result.h"
#include "vmesh/ExecutionEngine/ObjectCode.h"

namespace vmesh::capi {

/// Holds all that loading needs, and so not the explanation.
std::string serialize(const ObjectCode &object);

Result<CompileTarget> parseTarget(StringRef name);

} // namespace vmesh::capi
