"""Prints a module that goes past the limit named on the command line."""

import sys


def print_call_chain(length: int, calls_each: int) -> None:
    for i in range(length):
        calls = f"call @f{i + 1}() : () -> ()\n" * calls_each
        print(f"func.func @f{i}() {{\n{calls}return\n}}")
    print(f"func.func @f{length}() {{\nreturn\n}}")


def print_nested_vmaps(depth: int) -> None:
    print("func.func @f(%x: tensor<1xf32>) {")
    for i in range(depth):
        print(f"vmesh.vmap (%x) in_dims = [0] out_dims = [] {{\n^bb0(%a{i}: tensor<f32>):")
    print("vmesh.yield\n} : (tensor<1xf32>) -> ()\n" * depth + "return\n}")


match sys.argv[1]:
    case "calls":
        print_call_chain(length=300, calls_each=1)
    case "ops":
        print_call_chain(length=30, calls_each=2)
    case "regions":
        print_nested_vmaps(depth=65)
