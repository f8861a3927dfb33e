"""The vector math functions keep the errors that docs/language.md states."""

import numpy as np
import pytest
import torch

import vmesh

ULPS = {"exp": 1.1, "log": 1.1, "tanh": 4.3, "erf": 4.5, "erfinv": 3.6}


def measure(name, stride):
    """The greatest error in units in the last place, over every `stride`-th f32."""
    x = np.arange(0, 1 << 32, stride, np.int64).astype(np.uint32).view(np.float32)
    type_ = f"tensor<{x.size}xf32>"
    function = vmesh.compile(f"""func.func @main(%x: {type_}) -> {type_} {{
      %y = vmesh.{name} %x : {type_}
      return %y : {type_}
    }}""")
    got, want = function(x)[0].full(), getattr(torch, name)(torch.from_numpy(x).double()).numpy()
    limits = np.finfo(np.float32)
    is_normal = (abs(want) >= limits.smallest_normal) & (abs(want) <= limits.max / 2)
    got, want = got[is_normal], want[is_normal]
    return (abs(got - want) / np.spacing(abs(want).astype(np.float32))).max()


@pytest.mark.parametrize("name", ULPS)
def test_error_in_ulps(name):
    assert measure(name, 257 * 16) <= ULPS[name]
