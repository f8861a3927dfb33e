import warnings

import pytest
import torch

import vmesh


@pytest.fixture(autouse=True)
def _seeded_and_strict():
    """A test that expects a fallback says so."""
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", vmesh.FallbackWarning)
        yield
