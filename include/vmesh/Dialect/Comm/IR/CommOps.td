//===- CommOps.td - Communication between ranks ---------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def Comm_Dialect : Dialect {
  let name = "comm";
  let cppNamespace = "::vmesh::comm";
  let summary = "Communication between the ranks of a mesh";
  let description = [{
    The ops of one rank's program that involve other ranks. `@mesh[dp, tp]` names a group: the ranks
    that differ from this one only along those axes, which are listed in mesh order. Members are
    numbered row-major. Ops that move data have effects, and keep their order.
  }];
  let dependentDialects = ["::vmesh::VMeshDialect"];
}

def Comm_GroupOpInterface : OpInterface<"GroupOpInterface"> {
  let cppNamespace = "::vmesh::comm";
  let description = "An op on a group of ranks.";
  let methods = [
    InterfaceMethod<"The mesh.", "::mlir::FlatSymbolRefAttr", "getMeshAttr">,
    InterfaceMethod<"The names of the group's axes.", "::mlir::ArrayAttr", "getAxes">,
  ];
  let extraClassDeclaration = [{
    MeshOp getMeshOp();
    AxisSet getAxisSet();
    int64_t getGroupSize();
  }];
  let verify = [{ return verifyGroup($_op); }];
}

def Comm_CollectiveOpInterface : OpInterface<"CollectiveOpInterface", [Comm_GroupOpInterface]> {
  let cppNamespace = "::vmesh::comm";
  let description = "An op in which every member of a group gives one tensor and gets one.";
  let methods = [
    InterfaceMethod<"What it does with the tensors.", "::vmesh::comm::Exchange", "getExchange">,
  ];
}

class Comm_Op<string mnemonic, list<Trait> traits = []>
    : Op<Comm_Dialect, mnemonic, traits> {
  dag group = (ins FlatSymbolRefAttr:$mesh, StrArrayAttr:$axes);
  string groupFormat = " $mesh `` custom<Axes>($axes) ";
}

class Comm_QueryOp<string mnemonic, string text> : Comm_Op<mnemonic, [Pure, Comm_GroupOpInterface]> {
  let summary = text;
  let arguments = group;
  let results = (outs Index:$result);
  let assemblyFormat = groupFormat # "attr-dict";
}

def Comm_RankOp : Comm_QueryOp<"rank", "This rank's number in the group: `comm.rank @mesh[tp]`">;
def Comm_SizeOp : Comm_QueryOp<"size", "The number of ranks in the group: `comm.size @mesh[tp]`">;

class Comm_CollectiveOp<string mnemonic, dag parameters>
    : Comm_Op<mnemonic, [MemoryEffects<[MemRead, MemWrite]>, VMesh_ValidTensors,
                         SameOperandsAndResultElementType,
                         DeclareOpInterfaceMethods<Comm_CollectiveOpInterface>]> {
  let arguments = !con((ins AnyRankedTensor:$input), group, parameters,
                       (ins OptionalAttr<StrAttr>:$reason));
  let results = (outs AnyRankedTensor:$result);
  string inputFormat = " $input `on`" # groupFormat;
  string functionalType = " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verify() { return verifyCollective(*this); }
  }];
}

def Comm_AllReduceOp : Comm_CollectiveOp<"all_reduce", (ins VMesh_CombinerAttr:$combiner)> {
  let summary = "Gives every member the combination of all inputs";
  let description = [{
    ```mlir
    %sum = comm.all_reduce sum %x on @mesh[tp] : tensor<4x6xf32>
    ```
  }];
  let assemblyFormat = "custom<Combiner>($combiner)" # inputFormat
                       # "attr-dict `:` custom<ElementwiseType>(type($result), type($input))";
}

def Comm_AllGatherOp : Comm_CollectiveOp<"all_gather", (ins VMesh_Int:$dim)> {
  let summary = "Gives every member all inputs, joined along a dim";
  let description = [{
    ```mlir
    %all = comm.all_gather %x on @mesh[tp] dim = 0 : (tensor<4x6xf32>) -> tensor<8x6xf32>
    ```
  }];
  let assemblyFormat = inputFormat # "`dim` `=` $dim" # functionalType;
}

def Comm_ReduceScatterOp
    : Comm_CollectiveOp<"reduce_scatter", (ins VMesh_CombinerAttr:$combiner, VMesh_Int:$dim)> {
  let summary = "Combines all inputs, and gives every member its block along a dim";
  let description = [{
    ```mlir
    %mine = comm.reduce_scatter sum %x on @mesh[tp] dim = 0 : (tensor<4x6xf32>) -> tensor<2x6xf32>
    ```
  }];
  let assemblyFormat = "custom<Combiner>($combiner)" # inputFormat # "`dim` `=` $dim"
                       # functionalType;
}

def Comm_AllToAllOp
    : Comm_CollectiveOp<"all_to_all", (ins VMesh_Int:$split_dim, VMesh_Int:$concat_dim)> {
  let summary = "Gives every member its block of each input, joined along another dim";
  let description = [{
    ```mlir
    %y = comm.all_to_all %x on @mesh[tp] split_dim = 0 concat_dim = 1
        : (tensor<4x6xf32>) -> tensor<2x12xf32>
    ```
  }];
  let assemblyFormat = inputFormat # "`split_dim` `=` $split_dim `concat_dim` `=` $concat_dim"
                       # functionalType;
}
