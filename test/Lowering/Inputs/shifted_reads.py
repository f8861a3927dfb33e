"""Prints a module that takes the maximum of neighbours of an arange, some number of times."""

import sys

rounds = int(sys.argv[1])
print("func.func @main() -> tensor<3xi64> {")
print(f"%h{rounds} = vmesh.arange : tensor<{rounds + 3}xi64>")
for left in reversed(range(rounds)):
    longer, shorter = f"tensor<{left + 4}xi64>", f"tensor<{left + 3}xi64>"
    print(f"%a{left} = vmesh.slice %h{left + 1} dim = 0 : ({longer}) -> {shorter}")
    print(f"%b{left} = vmesh.slice %h{left + 1} dim = 0 start = 1 : ({longer}) -> {shorter}")
    print(f"%h{left} = vmesh.max %a{left}, %b{left} : {shorter}")
print("return %h0 : tensor<3xi64>\n}")
