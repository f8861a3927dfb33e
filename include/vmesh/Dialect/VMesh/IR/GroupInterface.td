//===- GroupInterface.td - Ops that name some axes of a mesh --------------===//

#ifndef VMESH_DIALECT_VMESH_IR_GROUPINTERFACE_TD
#define VMESH_DIALECT_VMESH_IR_GROUPINTERFACE_TD

include "mlir/IR/OpBase.td"

def VMesh_GroupOpInterface : OpInterface<"GroupOpInterface"> {
  let cppNamespace = "::vmesh";
  let description = [{
    An op on `@mesh[dp, tp]`: the ranks that differ from this one only along those axes, which are
    listed in mesh order. The members of such a group are numbered row-major.
  }];
  let methods = [
    InterfaceMethod<"The mesh.", "::mlir::FlatSymbolRefAttr", "getMeshAttr">,
    InterfaceMethod<"The names of the group's axes.", "::mlir::ArrayAttr", "getAxes">,
  ];
  let extraSharedClassDeclaration = [{
    ::vmesh::MeshShape getMeshShape() { return ::vmesh::lookupMeshShape($_op, $_op.getMeshAttr()); }
    ::vmesh::AxisSet getAxisSet() {
      return ::vmesh::lookupAxes($_op, $_op.getMeshAttr(), $_op.getAxes());
    }
    int64_t getGroupSize() { return getMeshShape().getGroupSize(getAxisSet()); }
  }];
  let verify = [{ return ::vmesh::verifyGroup($_op); }];
}

#endif
