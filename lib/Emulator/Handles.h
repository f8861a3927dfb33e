//===- Handles.h - The objects behind a library's opaque pointers ---------===//

#pragma once

#include <cstdint>
#include <map>
#include <memory>

namespace vmesh::emu {

inline uintptr_t lastHandle = 0;

/// A handle is a number that is used once, so one that is stale, or of another kind, finds nothing.
template <typename Handle, typename Object>
class Handles {
public:
  Handle add(std::shared_ptr<Object> object) {
    auto handle = reinterpret_cast<Handle>(lastHandle += 16); // NOLINT(performance-no-int-to-ptr)
    objects.emplace(handle, std::move(object));
    return handle;
  }
  Handle add(Object object) { return add(std::make_shared<Object>(std::move(object))); }

  std::shared_ptr<Object> find(Handle handle) const {
    auto found = objects.find(handle);
    return found == objects.end() ? nullptr : found->second;
  }
  bool remove(Handle handle) { return objects.erase(handle); }
  template <typename Predicate>
  void removeIf(Predicate predicate) {
    std::erase_if(objects, [&](const auto &entry) { return predicate(*entry.second); });
  }

private:
  std::map<Handle, std::shared_ptr<Object>> objects;
};

} // namespace vmesh::emu
