import numpy as np
import pytest

from cuda_tools import TARGETS, require_cuda
from upstream import BATCH


@pytest.fixture(params=TARGETS)
def target(request):
    """The flags that choose a target. A test that takes them runs on each."""
    if request.param.startswith("cuda"):
        require_cuda()
    return ("--target", request.param)


@pytest.fixture
def cuda():
    """Skips the test in a build without CUDA."""
    require_cuda()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def draw(rng):
    """Makes a batch of small whole numbers, whose sums are exact in any order."""
    return lambda *shape, dtype=np.float32: rng.integers(-4, 5, (BATCH, *shape)).astype(dtype)
