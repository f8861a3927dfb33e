//===- MeshOps.td - The mesh ----------------------------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_MeshOp : Op<VMesh_Dialect, "mesh", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "Names the axes of a grid of ranks";
  let description = [{
    ```mlir
    vmesh.mesh @mesh <dp = 2, tp = 2>
    ```
    Ranks are numbered row-major.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrArrayAttr:$axis_names,
                       DenseI64ArrayAttr:$axis_sizes);
  let assemblyFormat = "$sym_name custom<MeshAxes>($axis_names, $axis_sizes) attr-dict";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MeshShape getShape() { return MeshShape(getAxisSizes()); }
    ::llvm::StringRef getAxisName(size_t axis);
    /// The names of `axes`, as the comm ops list them.
    ::mlir::ArrayAttr getAxisNames(AxisSet axes);
  }];
}
