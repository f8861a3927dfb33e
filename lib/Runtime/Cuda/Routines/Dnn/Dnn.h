//===- Dnn.h - Asking cuDNN about a GPU that is not there -----------------===//

#pragma once

#include "../RoutineLibrary.h"

namespace vmesh::rt::cuda {

/// Plans `call` as a rank would, but for the GPU that `properties` describes in cuDNN's JSON, and
/// gives the size of its workspace. It needs no driver.
Result<int64_t> planDnnOffline(const RoutineCall &call, Leeway leeway, int architecture,
                               std::string_view properties);

} // namespace vmesh::rt::cuda
