"""What the core asks of the PyTorch front end, which stands on it. __init__.py fills this in."""

from collections.abc import Callable
from typing import Any

#: vmesh.distribute, for a torch.Tensor.
distribute: Callable[[Any, Any, Any], Any]
