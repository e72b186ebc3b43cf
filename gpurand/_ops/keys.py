"""Keys: tensors of (seed, offset) that make a random op a pure function."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.types import Device

from gpurand import _C
from gpurand._dispatch.arguments import check_key
from gpurand._dispatch.operator import Operator
from gpurand._torch_internals.utils import assume_constant_result

FOLD_IN = Operator(torch.ops.gpurand.fold_in)
type Integers = int | Sequence[Integers] | Tensor


def _to_signed(op_name: str, parameter_name: str, value: Any) -> Any:
    """Convert an integer, or nested lists of them, to the int64 values with the same 64 bits."""
    if not isinstance(value, (int, torch.SymInt)) and hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, (list, tuple, range)):
        return [_to_signed(op_name, parameter_name, element) for element in value]
    if not isinstance(value, (int, torch.SymInt)) or not -(2**63) <= value < 2**64:
        raise ValueError(
            f"gpurand: {op_name}: {parameter_name} must contain integers in [-2**63, 2**64), but "
            f"contains {value!r}"
        )
    return value - 2**64 if value >= 2**63 else value


def _to_int64_tensor(op_name: str, parameter_name: str, value: Integers, device: Device) -> Tensor:
    """Convert `value` to int64. Only a scalar is created on `device`."""
    if isinstance(value, Tensor):
        if value.is_floating_point() or value.is_complex() or value.dtype == torch.bool:
            raise ValueError(
                f"gpurand: {op_name}: {parameter_name} must have an integer dtype, but has "
                f"{value.dtype}"
            )
        return value.to(torch.int64)
    signed = _to_signed(op_name, parameter_name, value)
    if isinstance(signed, list):
        return torch.tensor(signed, dtype=torch.int64, device="cpu")
    # Unlike a copy from the host, this neither synchronizes nor breaks a CUDA graph capture.
    return torch.full((), signed, dtype=torch.int64, device=device)


def _copy_to_device(t: Tensor, device: torch.device) -> Tensor:
    if t.is_cpu and device.type == "cuda":
        t = torch.ops.gpurand.pinned_copy(t)
    return t.to(device, non_blocking=True)


@assume_constant_result
def _hash_string(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little", signed=True)


def key(seed: Integers, offset: Integers = 0, device: Device = None) -> Tensor:
    """Create a key, or a batch of keys, from seeds and offsets.

    All 64 bits of both are significant, and negative values wrap modulo `2**64`.

    Args:
        seed: An integer, nested sequences of integers, or an integer tensor.
        offset: An integer, nested sequences of integers, or an integer tensor. It broadcasts with
            `seed`.
        device: The device of the key. Defaults to that of a tensor argument, or to the CPU.

    Returns:
        An int64 tensor of shape `[..., 2]` that holds `(seed, offset)`.

    Raises:
        ValueError: `seed` or `offset` contains a value that is not an integer in `[-2**63, 2**64)`.
        RuntimeError: The shapes of `seed` and `offset` do not broadcast.

    Example:
        >>> gpurand.key([1, 2], offset=7)
        tensor([[1, 7],
                [2, 7]])
    """
    if device is None:
        if not is_dynamo_compiling() and (result := _C.try_make_key(seed, offset)) is not None:
            return result
        tensors = [value for value in (seed, offset) if isinstance(value, Tensor)]
        device = next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu")
    seeds = _to_int64_tensor("key", "seed", seed, device).to(device)
    offsets = _to_int64_tensor("key", "offset", offset, device).to(device)
    return torch.stack(torch.broadcast_tensors(seeds, offsets), dim=-1)


def fold_in(key: Tensor, data: Integers | str) -> Tensor:
    """Derive an independent key from `key` and an integer or a string.

    Args:
        key: An int64 or uint64 tensor of shape `[..., 2]`.
        data: A string such as a layer name, or integers such as step indices. Integers broadcast
            with the leading dimensions of `key`.

    Returns:
        An int64 tensor of shape `[..., 2]` with the derived keys.

    Raises:
        ValueError: `key` is not a key, or `data` is neither a string nor 64-bit integers.

    Example:
        >>> gpurand.fold_in(gpurand.key(0), "dropout")
        tensor([ -450997264152942855, -2322169123529960993])
    """
    data = _hash_string(data) if isinstance(data, str) else data
    if not is_dynamo_compiling() and (result := _C.try_fold_in(key, data)) is not None:
        return result
    check_key("fold_in", key)
    data = _to_int64_tensor("fold_in", "data", data, key.device)
    if torch.compiler.is_compiling():  # Inductor's CUDA graphs accept no CPU inputs
        device = data.device if key.is_cpu else key.device
        key, data = _copy_to_device(key, device), _copy_to_device(data, device)
    return FOLD_IN.call(key, data)


def split(key: Tensor, n: int = 2) -> Tensor:
    """Derive `n` independent keys from `key`. Key `i` equals `fold_in(key, i)`.

    Args:
        key: An int64 or uint64 tensor of shape `[..., 2]`.
        n: The number of keys to derive.

    Returns:
        An int64 tensor of shape `[n, *key.shape]`.

    Raises:
        ValueError: `key` is not a key, or `n` is negative.

    Example:
        >>> gpurand.split(gpurand.key(0), 3).shape
        torch.Size([3, 2])
    """
    check_key("split", key)
    if n < 0:
        raise ValueError(f"gpurand: split: n must not be negative, but is {n}")
    indices = torch.arange(n, device=key.device)
    return fold_in(key, indices.view(n, *[1] * (key.dim() - 1)))
