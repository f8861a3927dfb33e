"""Every private name of PyTorch's that vmesh uses. A new version of PyTorch is met here.

Other modules import these plain names, and scripts/private_names.py checks that they reach no
others. What a compiled call runs is an alias or a getter written in C, and so costs no frame.
"""

import functools
import operator
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

#: The oldest and the newest. pyproject.toml asks for the same.
SUPPORTED_VERSIONS = ((2, 11), (2, 14))

_VERSION = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
if not SUPPORTED_VERSIONS[0] <= _VERSION <= SUPPORTED_VERSIONS[1]:
    _OLDEST, _NEWEST = (f"{major}.{minor}" for major, minor in SUPPORTED_VERSIONS)
    raise ImportError(
        f"vmesh needs PyTorch {_OLDEST} to {_NEWEST}, whose internals it uses, but found "
        f"{torch.__version__}; run: pip install 'torch=={_NEWEST}.*'",
        name="torch",
    )

# Imported by the first trace, it would leave frames that keep that call's tensors alive.
import torch._dynamo
from torch import _C, Tensor
from torch._C import (
    Argument,
    DisableTorchFunction,
    DisableTorchFunctionSubclass,
    FunctionSchema,
    TensorBase,
    _autograd,
)
from torch._C._functorch import (
    TransformType,
    get_interpreter_stack,
    get_unwrapped,
    is_batchedtensor,
    is_functorch_wrapped_tensor,
    maybe_current_level,
    maybe_get_level,
    unwrap_if_dead,
)
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._functorch import eager_transforms, vmap
from torch._functorch.autograd_function import WrappedCtx
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch._higher_order_ops.flex_attention import math_attention as flex_attention_written_out
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensor,
    FakeTensorMode,
    UnsupportedOperatorException,
)
from torch.autograd import forward_ad
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, guard_scalar
from torch.utils import _python_dispatch, checkpoint
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

# What differs between the versions.
#: Whether an element that equals a number at which it is clamped has a gradient.
CLAMP_PASSES_ITS_BOUND = _VERSION < (2, 14)
#: Whether only the Python form of a product takes symbolic sizes.
MATMUL_NEEDS_PYTHON = _VERSION < (2, 13)

# Ops.

schema_of: Callable[[OpOverload], FunctionSchema] = operator.attrgetter("_schema")
qualified_name_of: Callable[[OpOverloadPacket], str] = operator.attrgetter("_qualified_op_name")
python_assert = torch._assert
can_decompose: Callable[[OpOverload], bool] = operator.methodcaller("_can_decompose")


def runs_only_on_cuda(op: OpOverload) -> bool:
    name = op.name()  # type: ignore[no-untyped-call]
    has_kernel = functools.partial(_C._dispatch_has_computed_kernel_for_dispatch_key, name)
    return bool(has_kernel("CUDA") and not has_kernel("CPU"))


def has_batching_rule(op: OpOverload) -> bool:
    return _C._dispatch_has_kernel_for_dispatch_key(op.name(), "FuncTorchBatched")  # type: ignore[no-untyped-call]


def run_composite(op: OpOverload, args: Any, kwargs: Any) -> Any:
    """Runs the kernel that PyTorch has for all back ends, which calls other ops."""
    return op._op_dk(_C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)


# Modes.

disable_current_modes = _python_dispatch._disable_current_modes
disabled_torch_function = _C._disabled_torch_function_impl
is_torch_function_enabled = _C._is_torch_function_enabled
count_function_modes = _C._len_torch_function_stack
function_modes: Callable[[], list[Any]] = torch.overrides._get_current_function_mode_stack
PreserveDispatchKeyGuard = _C._PreserveDispatchKeyGuard
DisableTorchDispatch = _C._DisableTorchDispatch


class PlainDispatchMode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Its handler is not wrapped to keep Dynamo out, which takes long."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


@functools.cache
def _deaf_twin(function: Any) -> Any:
    """A copy of one of PyTorch's functions in Python, which finds no override of itself."""
    names = {
        x: lambda *_: False for x in vars(torch.overrides) if x.startswith("has_torch_function")
    }
    names = function.__globals__ | names | {"overrides": types.SimpleNamespace(**names)}
    twin = types.FunctionType(
        function.__code__, names, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


#: Runs a function of PyTorch's whose calls, though not itself, go to the modes that are on.
redispatch_function: Callable[..., Any] = getattr(
    torch.overrides,
    "redispatch_function",
    lambda function, _, args, kwargs: _deaf_twin(function)(*args, **kwargs),
)


def with_python_dispatch() -> Any:
    """Subclasses get their ops, though C++ code that is running has switched that off."""
    keys = _C._dispatch_tls_local_exclude_set()
    for name in ("Python", "PythonTLSSnapshot"):
        keys = keys.remove(getattr(_C.DispatchKey, name))
    return _C._ForceDispatchKeyGuard(_C._dispatch_tls_local_include_set(), keys)


# Symbolic sizes.
def new_size(shapes: ShapeEnv, name: str, value: int) -> torch.SymInt:
    from torch._dynamo.source import ConstantSource

    source = ConstantSource(name)
    symbol = shapes.create_symbol(value, source, DimDynamic.DYNAMIC)
    return shapes.create_symintnode(symbol, hint=value, source=source)  # type: ignore[return-value]


def is_known(shapes: ShapeEnv, expression: Any) -> Any:
    """Its value, if that follows from what is known of its symbols, or None."""
    return shapes._maybe_evaluate_static(expression)


#: As it was made, before anything was learnt of its symbols.
own_expression_of: Callable[[SymNode], Any] = operator.attrgetter("_expr")

# torch.func.

DisableFuncTorch = _C._DisableFuncTorch
are_transforms_active = _C._are_functorch_transforms_active
broadcast_to_and_flatten = pytree._broadcast_to_and_flatten
inner_context_of: Callable[[WrappedCtx], Any] = operator.attrgetter("_pt_inner_ctx")
#: The functions by which a transform wraps a tensor, each as a module and a name in it.
TRANSFORM_WRAPPERS = ((eager_transforms, "_wrap_for_grad"), (vmap, "_add_batch_dim"))

# Autograd.

set_grad_enabled = _C._set_grad_enabled
force_original_view_tracking = torch.autograd._force_original_view_tracking
is_checkpoint_valid: Callable[[], bool] = torch.autograd._is_checkpoint_valid
current_autograd_node = _C._current_autograd_node
current_graph_task_id = _C._current_graph_task_id
next_sequence_number = torch.autograd._get_sequence_nr
sequence_number_of: Callable[[Any], int] = operator.methodcaller("_sequence_nr")
top_saved_tensors_hooks = _autograd._top_saved_tensors_default_hooks
pop_saved_tensors_hooks = _autograd._pop_saved_tensors_default_hooks
push_saved_tensors_hooks = _autograd._push_saved_tensors_default_hooks
#: A module, and the name in it of what is first given a function to checkpoint.
CHECKPOINT_START = (
    checkpoint,
    max(x for x in vars(checkpoint) if "without_reentrant_generator" in x),
)
#: The same, of what runs every backward pass.
ENGINE_START = torch.autograd, "_engine_run_backward"
#: Begins the name of each attribute of a node of autograd's that holds what it has saved.
SAVED_PREFIX = "_raw_saved_"
set_forward_grad_enabled = forward_ad._set_fwd_grad_enabled
#: It is -1 outside forward mode.
forward_level: Callable[[], int] = functools.partial(getattr, forward_ad, "_current_level")
set_forward_level: Callable[[int], None] = functools.partial(setattr, forward_ad, "_current_level")

# Tensors.

make_wrapper_subclass = Tensor._make_wrapper_subclass
swap_tensor_impl = _C._swap_tensor_impl
storage_address: Callable[[Tensor], int] = _C._storage_address  # type: ignore[attr-defined]
set_data_access_error = _C._set_storage_data_ptr_access_error_msg
is_zero_tensor: Callable[[Tensor], bool] = operator.methodcaller("_is_zerotensor")
base_of: Callable[[Tensor], Tensor | None] = operator.attrgetter("_base")
backward_hooks_of: Callable[[Tensor], dict[int, Any] | None] = operator.attrgetter(
    "_backward_hooks"
)
#: The address of the C++ object behind a storage or a generator.
handle_of: Callable[[torch.UntypedStorage | torch.Generator], int] = operator.attrgetter("_cdata")
#: The attribute that makes a tensor of a subclass count as an nn.Parameter.
PARAMETER_MARK = "_is_param"
TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")

# DTensor.

local_tensor_of: Callable[[Tensor], Tensor] = operator.attrgetter("_local_tensor")
#: Where its methods and distribute_tensor are defined.
DTENSOR_MODULE = "torch.distributed.tensor._api"


def give_shard(target: Any, source: Any) -> None:
    """One DTensor takes the shard and the placements of another."""
    target._local_tensor, target._spec = source._local_tensor, source._spec


#: The class whose methods are the hooks of fully_shard, and their names.
FSDP_STATE = "torch.distributed.fsdp._fully_shard._fsdp_state.FSDPState"
FSDP_HOOKS = ("_pre_forward", "_post_forward", "_cast_output_dtype")
fsdp_modules_of: Callable[[Any], Any] = operator.attrgetter("_modules")
fsdp_policy_of: Callable[[Any], Any] = operator.attrgetter("_mp_policy")
FSDP_REDUCE_HOOK = "_all_reduce_hook"


def fsdp_groups_of(state: Any) -> list[Any]:
    """An older PyTorch has at most one."""
    groups = vars(state).get("_fsdp_param_groups") or [vars(state).get("_fsdp_param_group")]
    return [group for group in groups if group]


# Modules.
own_parameters_of: Callable[[Any], dict[str, Any]] = operator.attrgetter("_parameters")

#: nn.Module keeps in these what its user sees as attributes.
MODULE_MEMBERS = ("_parameters", "_buffers", "_modules")
MODULE_HOOKS = frozenset(
    ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
)
#: The methods that draw a module's weights. nn.MultiheadAttention has the second.
MODULE_INITIALISERS = ("reset_parameters", "_reset_parameters")
script_module_iterators: Callable[[Any], Any] = _C._jit_debug_module_iterators  # type: ignore[attr-defined]

# Flags and state.

#: Its functions get and set the flags of torch.backends.
native_module = _C
get_cudnn_deterministic = _C._get_cudnn_deterministic
get_fp32_precision = _C._get_fp32_precision_getter
get_mkldnn_enabled = _C._get_mkldnn_enabled
set_mkldnn_enabled = _C._set_mkldnn_enabled
#: The classes of these keep caches and registries, and nothing that a result depends on.
STATELESS_PACKAGES = (
    *("torch._C", "torch._library", "torch._ops", "torch.library", "torch.utils._pytree"),
    *("torch._higher_order_ops", "torch.distributed", "torch.utils._config_module"),
)
#: What torch.amp.custom_fwd casts with. It takes a value, a type of device and a dtype.
AUTOCAST_CAST = (torch.amp.autocast_mode, "_cast")
#: Each optimiser's name for the list of the devices on which it may be `capturable`.
CAPTURABLE_DEVICES = tuple(
    (module, name)
    for title, module in list(sys.modules.items())
    if title.startswith("torch.optim.")
    and (name := "_get_capturable_supported_devices") in vars(module)
)
