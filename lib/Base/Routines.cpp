//===- Routines.cpp - What a GPU's libraries are asked to do --------------===//

#include "vmesh/Base/Routines.h"

#include <map>
#include <sstream>

namespace vmesh {

static bool fits(const RoutineCall &call, std::string_view letters) {
  std::map<char, int64_t> sizes = {{'1', 1}, {'2', 2}};
  for (size_t tensor = 0; tensor < call.tensors.size(); ++tensor) {
    std::string_view separator = tensor == 0 ? "" : tensor == call.numOperands ? "->" : ",";
    if (!letters.starts_with(separator))
      return false;
    letters.remove_prefix(separator.size());
    const Shape &shape = call.tensors[tensor].shape;
    if (letters.substr(0, letters.find_first_of(",-")).size() != shape.size())
      return false;
    for (int64_t size : shape) {
      if (size < 1 || sizes.try_emplace(letters.front(), size).first->second != size)
        return false;
      letters.remove_prefix(1);
    }
  }
  return letters.empty();
}

const RoutineForm *RoutineCall::findForm() const {
  for (const RoutineForm &form : kRoutineForms)
    if (form.name == name && form.numOptions == options.size() && fits(*this, form.tensors))
      return &form;
  return nullptr;
}

std::string RoutineCall::getTitle() const {
  std::ostringstream text;
  text.precision(9);
  text << name << "(";
  for (size_t i = 0; i < tensors.size(); ++i)
    text << (i == 0 ? "" : i == numOperands ? " -> " : ", ") << tensors[i].str();
  text << ")";
  for (size_t i = 0; i < options.size(); ++i)
    text << (i == 0 ? " [" : ", ") << options[i] << (i + 1 == options.size() ? "]" : "");
  return text.str();
}

} // namespace vmesh
