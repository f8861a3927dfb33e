vmesh_tablegen(Interfaces/OpInterfaces.td Interfaces/OpInterfaces.h.inc -gen-op-interface-decls)
vmesh_tablegen(Interfaces/OpInterfaces.td Interfaces/OpInterfaces.cpp.inc -gen-op-interface-defs)

# generate_pair(<file.td> <output stem> <generator> <flags>...): declarations and definitions.
function(generate_pair source stem generator)
  vmesh_tablegen(${source} ${stem}.h.inc -gen-${generator}-decls ${ARGN})
  vmesh_tablegen(${source} ${stem}.cpp.inc -gen-${generator}-defs ${ARGN})
endfunction()

foreach(dialect VMesh Comm Kernel)
  string(TOLOWER ${dialect} name)
  set(stem Dialect/${dialect}/IR/${dialect})
  generate_pair(${stem}Ops.td ${stem}Dialect dialect -dialect=${name})
  generate_pair(${stem}Ops.td ${stem}Ops op)
  vmesh_tablegen(${stem}Ops.td docs/${name}.md -gen-dialect-doc -dialect=${name})
endforeach()

set(stem Dialect/VMesh/IR/VMesh)
generate_pair(${stem}Base.td ${stem}Attributes attrdef -attrdefs-dialect=vmesh)
generate_pair(${stem}Base.td ${stem}Enums enum)
generate_pair(${stem}Base.td ${stem}Types typedef -typedefs-dialect=vmesh)
generate_pair(Dialect/VMesh/IR/GroupInterface.td Dialect/VMesh/IR/GroupInterface op-interface)
generate_pair(Dialect/Comm/IR/CommOps.td Dialect/Comm/IR/CommInterfaces op-interface)

vmesh_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name VMesh)
vmesh_tablegen(Passes.td docs/passes.md -gen-pass-doc)
