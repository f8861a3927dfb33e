//===- SitePackages.h - Where pip may have put NVIDIA's packages ----------===//

#pragma once

#include <string>
#include <vector>

namespace vmesh {

/// The folders named `nvidia` around this code, and in the environment of the Python in use.
std::vector<std::string> listNvidiaPackages();

} // namespace vmesh
