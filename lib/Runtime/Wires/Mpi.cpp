//===- Mpi.cpp - Finding and loading the MPI plug-in ----------------------===//

#include "vmesh/Runtime/Wires/Mpi.h"

#include "Mpi/Plugin.h"

#include <dlfcn.h>
#include <filesystem>
#include <link.h>

namespace vmesh::rt {

namespace fs = std::filesystem;

constexpr const char *kPluginName = "libvmesh_mpi.so";

/// The folder of the library or the executable that holds this code.
static fs::path findOwnFolder() {
  Dl_info info{};
  link_map *object = nullptr;
  dladdr1(reinterpret_cast<void *>(&findOwnFolder), &info, reinterpret_cast<void **>(&object),
          RTLD_DL_LINKMAP);
  std::error_code ignored;
  return fs::canonical(object && *object->l_name ? object->l_name : "/proc/self/exe", ignored)
      .parent_path();
}

static Result<fs::path> findPlugin() {
  fs::path folder = findOwnFolder();
  std::error_code ignored;
  for (const fs::path &place : {folder, folder.parent_path() / VMESH_LIBRARY_FOLDER})
    if (!folder.empty() && fs::exists(place / kPluginName, ignored))
      return place / kPluginName;
  return Error{std::string("this build of vmesh has no MPI: there is no ") + kPluginName +
               " for '" + folder.string() + "'; install libopenmpi-dev, and build again"};
}

Result<std::shared_ptr<Wire>> openMpiWire() {
  Result<fs::path> path = findPlugin();
  if (!path)
    return path.getError();
  // MPI's own plug-ins may look for its symbols. It is never unloaded.
  void *plugin = dlopen(path->c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (!plugin)
    return Error{std::string("cannot load MPI: ") + dlerror() + "; install Open MPI"};
  auto *open = reinterpret_cast<decltype(&vmesh_mpi_open)>(dlsym(plugin, "vmesh_mpi_open"));
  Result<std::shared_ptr<Wire>> wire;
  if (!open || !open(VMESH_RELEASE, &wire))
    return Error{"'" + path->string() + "' is not the MPI plug-in of vmesh " VMESH_RELEASE};
  return wire;
}

} // namespace vmesh::rt
