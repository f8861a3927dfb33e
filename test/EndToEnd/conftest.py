import numpy as np
import pytest


@pytest.fixture(params=["cpu", "reference"])
def target(request):
    """The flags that choose a target. A test that takes them runs on each."""
    return ("--target", request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
