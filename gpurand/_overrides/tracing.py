"""Traces torch's random ops in portable mode in forms that a compiler does not change."""

import functools
from typing import Any

import torch
from torch import DispatchKey, Tensor

from gpurand import _C
from gpurand._dispatch.arguments import bind_arguments
from gpurand._patching import Function
from gpurand._torch_internals import compiler
from gpurand._torch_internals.dispatcher import OpOverload, call_kernel, wrap_python_kernel

aten = torch.ops.aten


def _rewrite_bernoulli(_: OpOverload, p: Tensor, **kwargs: Any) -> Any:
    """torch would decompose this overload into `rand < p`, which uses other bits."""
    return aten.bernoulli.Tensor(p.contiguous(), p, **kwargs)


def _make_contiguous(value: Any) -> Any:
    if not isinstance(value, Tensor) or (copy := value.contiguous()) is value:
        return value
    # Without as_strided, Inductor may choose another layout for the copy.
    return copy.as_strided(copy.shape, copy.stride())


def _rewrite_strided_inputs(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    """The result is contiguous, but the op's meta kernel returns the strides of an input."""
    inputs = [_make_contiguous(value) for value in args]
    if all(new is old for new, old in zip(inputs, args, strict=True)):
        return NotImplemented
    return op(*inputs, **kwargs)


def _rewrite_strided_like(op: OpOverload, like: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Generate the values in index order, and then copy them to the requested layout."""
    memory_format = kwargs.get("memory_format") or torch.preserve_format
    if memory_format == torch.contiguous_format:
        return NotImplemented
    values = op(like, *args, **kwargs | {"memory_format": torch.contiguous_format})
    result = torch.empty_like(
        like, dtype=values.dtype, device=values.device, memory_format=memory_format
    )
    return aten.copy(result, values)


def _trace_call(
    rewrite: Function,
    mode: compiler.ProxyTorchDispatchMode,
    op: OpOverload,
    types: Any,
    args: Any,
    kwargs: Any,
) -> Any:
    if _C.is_portable():
        with mode:
            if (result := rewrite(op, *args, **kwargs)) is not NotImplemented:
                return result
    return mode.__torch_dispatch__(op, types, args, kwargs)


def _decompose_rnn(op: OpOverload, decompose: Function, *args: Any) -> Any:
    """torch's Python decomposition would not apply the eager dropout masks between the layers.

    gpurand's C++ kernel applies them, and calls the op for each layer.
    """
    arguments = bind_arguments(op, args, {})
    if (
        _C.is_portable()
        and arguments["train"]
        and arguments["dropout"]
        and arguments["num_layers"] > 1
    ):
        return call_kernel(op, DispatchKey.CompositeImplicitAutograd, *args)
    return decompose(*args)


@functools.cache
def install_rules() -> None:
    for packet in aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu:
        for op in packet.input, packet.data:
            for key in DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd:
                wrap_python_kernel(op, key, functools.partial(_decompose_rnn, op))

    rewrites: dict[OpOverload, Function] = {aten.bernoulli.default: _rewrite_bernoulli}
    rewrites |= dict.fromkeys(
        [
            aten.normal.Tensor_float,
            aten.normal.float_Tensor,
            aten.normal.Tensor_Tensor,
            aten.poisson.default,
            aten.binomial.default,
            *compiler.PRIVATE_SAMPLING_OPS,
        ],
        _rewrite_strided_inputs,
    )
    if compiler.INDUCTOR_DECOMPOSES_RAND_LIKE:
        like_ops = (
            aten.rand_like.default,
            aten.randn_like.default,
            aten.randint_like.default,
            aten.randint_like.low_dtype,
        )
        rewrites |= dict.fromkeys(like_ops, _rewrite_strided_like)
    for op, rewrite in rewrites.items():
        torch.library.register_torch_dispatch(
            op, compiler.ProxyTorchDispatchMode, functools.partial(_trace_call, rewrite)
        )
