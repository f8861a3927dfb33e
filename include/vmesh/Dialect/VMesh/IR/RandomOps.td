//===- RandomOps.td - Keys, initialisers and dropout ----------------------===//
//
// An element's value depends on the key and on its row-major position in the example, and on
// nothing else. So it is the same on every mesh, and each rank draws only its own shard.
//
//===----------------------------------------------------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_KeyOp : VMesh_Op<"key", [Pure, VMesh_Signature<>, VMesh_Elemental]> {
  let summary = "A key made from the run's seed";
  let description = [{
    ```mlir
    %key = vmesh.key stream = 0
    ```
    A key is a `tensor<ui64>`: here, the `fold_in` of the seed and the stream. Two ops that draw from
    one key get the same bits, so give each a stream of its own.
  }];
  let arguments = (ins VMesh_Int:$stream);
  let results = (outs VMesh_Keys:$result);
  let assemblyFormat = "`stream` `=` $stream attr-dict `` custom<KeyType>(type($result))";
  let hasVerifier = 1;
}

class VMesh_InitialiserOp<string mnemonic, string text, dag parameters, string format>
    : VMesh_CompositeOp<mnemonic, [Pure, FactoryOpInterface, RandomOpInterface]> {
  let summary = text;
  let arguments = !con((ins VMesh_Key:$key), parameters, (ins UnitAttr:$implicit_replication));
  let results = (outs VMesh_Floats:$result);
  let assemblyFormat = "$key oilist(" # format # ") attr-dict `:` type($result)";
  let extraClassDefinition = [{
    Signature $cppClass::getSignature() { return getFactorySignature(*this); }
  }];
}

defvar VMesh_MeanAndStd = "`mean` `=` custom<Real>($mean) | `std` `=` custom<Real>($std)";
defvar VMesh_LowAndHigh = "`low` `=` custom<Real>($low) | `high` `=` custom<Real>($high)";

def VMesh_UniformOp : VMesh_InitialiserOp<"uniform", "Uniform from low (0) to high (1)",
    (ins VMesh_Real<"0.0">:$low, VMesh_Real<"1.0">:$high), VMesh_LowAndHigh>;

def VMesh_NormalOp : VMesh_InitialiserOp<"normal", "Normal, with a mean (0) and a std (1)",
    (ins VMesh_Real<"0.0">:$mean, VMesh_Real<"1.0">:$std), VMesh_MeanAndStd>;

def VMesh_TruncNormalOp : VMesh_InitialiserOp<"trunc_normal",
    "Normal, with a mean (0) and a std (1), kept between low (-2) and high (2)",
    (ins VMesh_Real<"0.0">:$mean, VMesh_Real<"1.0">:$std, VMesh_Real<"-2.0">:$low,
         VMesh_Real<"2.0">:$high), !strconcat(VMesh_MeanAndStd, " | ", VMesh_LowAndHigh)>;

class VMesh_KaimingOp<string mnemonic, string text>
    : VMesh_InitialiserOp<mnemonic, text,
        (ins VMesh_Real<"1.4142135623730951">:$gain, UnitAttr:$fan_out),
        "`gain` `=` custom<Real>($gain) | `fan_out` $fan_out"> {
  let description = [{
    The std is `gain / sqrt(fan)`, and the gain is sqrt(2) by default. The fan is the product of all
    dims but dim 0, or with `fan_out`, of all but dim 1.
  }];
}
def VMesh_KaimingUniformOp : VMesh_KaimingOp<"kaiming_uniform", "He's uniform initialiser">;
def VMesh_KaimingNormalOp : VMesh_KaimingOp<"kaiming_normal", "He's normal initialiser">;

class VMesh_XavierOp<string mnemonic, string text>
    : VMesh_InitialiserOp<mnemonic, text, (ins VMesh_Real<"1.0">:$gain),
                          "`gain` `=` custom<Real>($gain)"> {
  let description = "The std is `gain * sqrt(2 / (fan_in + fan_out))`, with a gain of 1 by default.";
}
def VMesh_XavierUniformOp : VMesh_XavierOp<"xavier_uniform", "Glorot's uniform initialiser">;
def VMesh_XavierNormalOp : VMesh_XavierOp<"xavier_normal", "Glorot's normal initialiser">;

def VMesh_DropoutOp : VMesh_CompositeOp<"dropout",
    [Pure, RandomOpInterface, AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Zeroes each element with probability p (0.5), and scales the rest by 1 / (1 - p)";
  let description = [{
    ```mlir
    %kept = vmesh.dropout %key, %x p = 0.25 : tensor<4000xf32>
    ```
  }];
  let arguments = (ins VMesh_Key:$key, VMesh_Floats:$input, VMesh_Real<"0.5">:$p);
  let results = (outs VMesh_Floats:$result);
  let assemblyFormat = [{
    $key `,` $input oilist(`p` `=` custom<Real>($p)) attr-dict
    `:` custom<ElementwiseType>(type($result), type($input))
  }];
}
