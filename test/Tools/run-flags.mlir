// With --output nothing is printed, and the file serves as an --input.
// RUN: vmesh-run %s --entry count --output %t.npy | count 0

// Every call starts from the given argument, although it is donated.
// RUN: vmesh-run %s --entry double --input %t.npy --repeat 3 | FileCheck %s --check-prefix=REPEAT
// REPEAT: median {{[0-9.]+}} ms, least {{[0-9.]+}} ms, over 3 calls
// REPEAT: [0, 2, 4]

// RUN: vmesh-run %s --entry draw --seed 1 > %t.one
// RUN: vmesh-run %s --entry draw --seed 1 --target reference | diff - %t.one
// RUN: vmesh-run %s --entry draw --seed 2 > %t.two
// RUN: not diff %t.one %t.two

// RUN: not vmesh-run %s 2>&1 | FileCheck %s --check-prefix=ENTRY
// ENTRY: error: the module defines no function @main
// ENTRY: note: to run this, pass --entry count

// RUN: not vmesh-run %s --entry double 2>&1 | FileCheck %s --check-prefix=INPUTS
// INPUTS: error: @double takes 1 argument(s), but got 0 --input

// RUN: not vmesh-run %s --entry count --output %t.a --output %t.b 2>&1 | FileCheck %s --check-prefix=OUTPUTS
// OUTPUTS: error: @count gives 1 result(s), but got 2 --output

// RUN: not vmesh-run %s --entry double --input %s 2>&1 | FileCheck %s --check-prefix=NOT-NPY
// NOT-NPY: error: cannot read '{{.*}}run-flags.mlir' for argument #0

// RUN: not vmesh-run %s --entry call_c --input %t.npy 2>&1 | FileCheck %s --check-prefix=SYMBOL
// SYMBOL: error: @in_c has no body, and no library has a C symbol of that name

// RUN: not vmesh-run %s --entry count --library %t.missing 2>&1 | FileCheck %s --check-prefix=LIBRARY
// LIBRARY: error: cannot load '{{.*}}.missing'

// RUN: not vmesh-run %s --entry count --cpu abacus 2>&1 | FileCheck %s --check-prefix=CPU
// CPU: error: LLVM knows no CPU called 'abacus'

// RUN: not vmesh-run %s --entry floats --input %t.npy 2>&1 | FileCheck %s --check-prefix=TYPE
// TYPE: error: argument #0 is 3xf32, but '{{.*}}.npy' holds 3xi64

func.func @count() -> tensor<3xi64> {
  %i = vmesh.arange : tensor<3xi64>
  return %i : tensor<3xi64>
}

func.func @double(%x: tensor<3xi64> {vmesh.donate}) -> tensor<3xi64> {
  %y = vmesh.add %x, %x : tensor<3xi64>
  return %y : tensor<3xi64>
}

func.func @draw() -> tensor<ui64> {
  %key = vmesh.key stream = 0
  return %key : tensor<ui64>
}

func.func @floats(%x: tensor<3xf32>) {
  return
}

func.func private @in_c(tensor<3xi64>) -> tensor<3xi64>

func.func @call_c(%x: tensor<3xi64>) -> tensor<3xi64> {
  %y = vmesh.custom_call @in_c(%x) : (tensor<3xi64>) -> tensor<3xi64>
  return %y : tensor<3xi64>
}
