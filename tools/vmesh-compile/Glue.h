//===- Glue.h - The C that goes around a compiled function ----------------===//

#pragma once

#include "vmesh/ExecutionEngine/ObjectCode.h"

namespace vmesh {

/// Whether `name` is letters, digits and underscores, and does not start with a digit. No other
/// text of the user's may be given to the functions below.
bool isPlainName(StringRef name);

/// Declares `NAME_load`.
std::string writeHeader(StringRef name, const ObjectCode &object);
/// Defines `NAME_load`, and binds each custom call to the C symbol of its name.
std::string writeLoader(StringRef name, const ObjectCode &object, StringRef cpuFeatures);

} // namespace vmesh
