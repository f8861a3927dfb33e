"""Builds programs whose cases are written in upstream's dialects."""

from string import Template

import numpy as np

from programs import Program, element_of, tensor_type

BATCH = 5


class Upstream(Program):
    """A program whose cases are functions in upstream's dialects."""

    def __init__(self):
        super().__init__()
        self.functions = []

    def function(self, body, batches, oracle, rtol=0.0, atol=0.0, alone=True):
        """Expects `oracle` of each example under vmap, and of the first one on its own.

        `body` makes %r of type $R from %a, %b... of types $A, $B... A single op needs no `%r =`.
        """
        with np.errstate(all="ignore"):
            want = np.stack([oracle(*example) for example in zip(*batches, strict=True)])
        shape, element = want.shape[1:], element_of(want)
        types = {
            name: tensor_type(batch.shape[1:], element_of(batch))
            for name, batch in zip("abcd", batches, strict=False)
        }
        result = tensor_type(shape, element)
        body = body if "%r =" in body else f"%r = {body}"
        body = Template(body).substitute({name.upper(): t for name, t in types.items()}, R=result)
        callee = f"@f{len(self.functions)}"
        arguments = ", ".join(f"%{name}: {type_}" for name, type_ in types.items())
        self.functions.append(
            f"func.func private {callee}({arguments}) -> {result} {{\n"
            f"{body}\nreturn %r : {result}\n}}\n"
        )

        def call(*operands):
            value = self._value(shape, element, source=body)
            self.lines.append(
                f"{value.name} = func.call {callee}({', '.join(x.name for x in operands)})"
                f" : ({', '.join(types.values())}) -> {result}"
            )
            return value

        mapped = self.vmap(call, [self.argument(batch) for batch in batches], [0] * len(batches))
        self.expect(mapped, want, rtol, atol)
        if alone:
            self.expect(call(*(self._builtin(batch[0]) for batch in batches)), want[0], rtol, atol)

    def _builtin(self, array):
        """A sharded argument, with the builtin type that upstream's ops need."""
        dims = list(range(array.ndim))
        return self.op(f"broadcast {{0}} dims = {dims}", [self.argument(array)], array.shape)

    def elementwise_function(self, body, arrays, oracle, rtol=0.0):
        self.function(body, [np.stack([x, x[::-1]]) for x in arrays], oracle, rtol, alone=False)

    def text(self):
        return super().text() + "".join(self.functions)


def index(name, tensor):
    """Defines the `index` %name from a rank-0 tensor of i64."""
    return f"""%{name}64 = tensor.extract %{tensor}[] : tensor<i64>
        %{name} = arith.index_cast %{name}64 : i64 to index
        """
