//===- InstalledGpus.h - The GPUs that code compiled here will run on -----===//

#pragma once

#include <string>
#include <vector>

namespace vmesh {

/// Each once, such as `sm_90`. None if there is no driver.
std::vector<std::string> listInstalledCudaArchitectures();

} // namespace vmesh
