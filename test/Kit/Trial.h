//===- Trial.h - Checking one case, and timing it -------------------------===//

#pragma once

#include "Card.h"
#include "Library.h"

namespace vmesh::kit {

/// Gives what there is to report beyond success. `card` is null for a library of the CPU's.
Result<std::string> runTrial(const Case &trial, Library &library, Card *card);

} // namespace vmesh::kit
