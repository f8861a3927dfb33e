# The generated code of each family of vmesh's ops, as a source of its own, and the list of families
# that the dialect adds. So a new family is its .td, its .h and its .cpp, and no list is edited.

set(folder vmesh/Dialect/VMesh/IR)
file(GLOB definitions CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/${folder}/*Ops.td)
set(families "")
foreach(definition ${definitions})
  get_filename_component(family ${definition} NAME_WE)
  string(APPEND families "VMESH_FAMILY(${family})\n")
  file(CONFIGURE OUTPUT families/${family}.cpp @ONLY CONTENT [[
#include "@folder@/@family@.h"
#include "@folder@/Syntax.h"

#define GET_OP_CLASSES
#include "@folder@/@family@.cpp.inc"

namespace vmesh {
template <typename... Ops>
static void addOps(Dialect &dialect) { (RegisteredOperationName::insert<Ops>(dialect), ...); }
void add@family@(Dialect &dialect) {
  addOps<
#define GET_OP_LIST
#include "@folder@/@family@.cpp.inc"
      >(dialect);
}
} // namespace vmesh
]])
  target_sources(VMeshDialect PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/families/${family}.cpp)
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/${folder}/Families.inc CONTENT "${families}")
