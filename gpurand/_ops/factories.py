"""Functions that allocate a tensor and fill it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Generator, Tensor
from torch.types import Device

from gpurand._dispatch.arguments import is_static_int, to_python_scalar
from gpurand._ops.continuous import NORMAL, UNIFORM
from gpurand._ops.discrete import RANDINT
from gpurand._torch_internals.utils import assert_async


def _allocate_tensor(sizes: Sequence[Any], **options: Any) -> Tensor:
    """Call `torch.empty` without the options that have default values, which are slow to parse."""
    kwargs = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    return torch.empty(*sizes, **kwargs)


def rand(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    out: Tensor | None = None,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: torch.memory_format | None = None,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Return a tensor of values from the uniform distribution on `[0, 1)`.

    With engine "torch", the values equal those of `torch.rand`.

    Args:
        *sizes: The shape, as separate integers or as one sequence.
        size: The shape, as an alternative to `sizes`.
        out: A tensor to resize and fill instead of a new one.
        dtype: A floating-point or complex dtype. Defaults to `torch.get_default_dtype()`.
        layout: The layout, which must be `torch.strided`.
        device: The device. Defaults to `torch.get_default_device()`.
        requires_grad: Whether the result requires grad.
        pin_memory: Whether to allocate a CPU result in pinned memory.
        memory_format: The memory format. Defaults to `torch.contiguous_format`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of the result.
            With a key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "torch", or to "portable" with a key, with
            a DTensor or in portable mode.
        global_shape: The shape of a larger tensor of which the result is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        A new tensor, or `out`.

    Raises:
        ValueError: The dtype, key, generator, engine or slice is invalid.

    Example:
        >>> gpurand.rand(3, key=gpurand.key(0))
        tensor([0.8660, 0.5133, 0.7007])
    """
    t = _allocate_tensor(
        sizes,
        size=size,
        out=out,
        dtype=dtype,
        layout=layout,
        device=device,
        pin_memory=pin_memory,
        memory_format=memory_format,
    )
    fill = UNIFORM.fill_new_tensor if out is None else UNIFORM.fill
    t = fill(t, 0.0, 1.0, generator, key, engine, global_shape, global_offset)
    return t.requires_grad_() if requires_grad else t


def rand_like(
    input: Tensor,
    *,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: torch.memory_format | None = None,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Return a tensor like `input` of values from the uniform distribution on `[0, 1)`.

    With engine "torch", the values equal those of `torch.rand_like`.

    Args:
        input: The tensor whose shape the result has.
        dtype: A floating-point or complex dtype. Defaults to that of `input`.
        layout: The layout, which must be `torch.strided`.
        device: The device. Defaults to that of `input`.
        requires_grad: Whether the result requires grad.
        pin_memory: Whether to allocate a CPU result in pinned memory.
        memory_format: The memory format. Defaults to `torch.preserve_format`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of the result.
            With a key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "torch", or to "portable" with a key, with
            a DTensor or in portable mode.
        global_shape: The shape of a larger tensor of which the result is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        A new tensor.

    Raises:
        ValueError: The dtype, key, generator, engine or slice is invalid.

    Example:
        >>> gpurand.rand_like(torch.empty(3), key=gpurand.key(0))
        tensor([0.8660, 0.5133, 0.7007])
    """
    t = torch.empty_like(
        input,
        dtype=dtype,
        layout=layout,
        device=device,
        pin_memory=pin_memory,
        memory_format=memory_format,
    )
    t = UNIFORM.fill_new_tensor(t, 0.0, 1.0, generator, key, engine, global_shape, global_offset)
    return t.requires_grad_() if requires_grad else t


def randn(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    out: Tensor | None = None,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: torch.memory_format | None = None,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Return a tensor of values from the standard normal distribution.

    With engine "torch", the values equal those of `torch.randn`.

    Args:
        *sizes: The shape, as separate integers or as one sequence.
        size: The shape, as an alternative to `sizes`.
        out: A tensor to resize and fill instead of a new one.
        dtype: A floating-point or complex dtype. Defaults to `torch.get_default_dtype()`.
        layout: The layout, which must be `torch.strided`.
        device: The device. Defaults to `torch.get_default_device()`.
        requires_grad: Whether the result requires grad.
        pin_memory: Whether to allocate a CPU result in pinned memory.
        memory_format: The memory format. Defaults to `torch.contiguous_format`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of the result.
            With a key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "torch", or to "portable" with a key, with
            a DTensor or in portable mode.
        global_shape: The shape of a larger tensor of which the result is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        A new tensor, or `out`.

    Raises:
        ValueError: The dtype, key, generator, engine or slice is invalid.

    Example:
        >>> gpurand.randn(3, key=gpurand.key(0))
        tensor([1.1078, 0.0335, 0.5264])
    """
    t = _allocate_tensor(
        sizes,
        size=size,
        out=out,
        dtype=dtype,
        layout=layout,
        device=device,
        pin_memory=pin_memory,
        memory_format=memory_format,
    )
    fill = NORMAL.fill_new_tensor if out is None else NORMAL.fill
    t = fill(t, 0.0, 1.0, generator, key, engine, global_shape, global_offset)
    return t.requires_grad_() if requires_grad else t


def randn_like(
    input: Tensor,
    *,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: torch.memory_format | None = None,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Return a tensor like `input` of values from the standard normal distribution.

    With engine "torch", the values equal those of `torch.randn_like`.

    Args:
        input: The tensor whose shape the result has.
        dtype: A floating-point or complex dtype. Defaults to that of `input`.
        layout: The layout, which must be `torch.strided`.
        device: The device. Defaults to that of `input`.
        requires_grad: Whether the result requires grad.
        pin_memory: Whether to allocate a CPU result in pinned memory.
        memory_format: The memory format. Defaults to `torch.preserve_format`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of the result.
            With a key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "torch", or to "portable" with a key, with
            a DTensor or in portable mode.
        global_shape: The shape of a larger tensor of which the result is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        A new tensor.

    Raises:
        ValueError: The dtype, key, generator, engine or slice is invalid.

    Example:
        >>> gpurand.randn_like(torch.empty(3), key=gpurand.key(0))
        tensor([1.1078, 0.0335, 0.5264])
    """
    t = torch.empty_like(
        input,
        dtype=dtype,
        layout=layout,
        device=device,
        pin_memory=pin_memory,
        memory_format=memory_format,
    )
    t = NORMAL.fill_new_tensor(t, 0.0, 1.0, generator, key, engine, global_shape, global_offset)
    return t.requires_grad_() if requires_grad else t


def _check_representable(dtype: torch.dtype, low: int, high: int, device: Device) -> None:
    """Check that the floating-point `dtype` represents every integer in `[low, high)`."""
    limit = round(2 / torch.finfo(dtype).eps)
    message = f"gpurand: randint: dtype {dtype} holds all integers only in [-{limit}, {limit}]"
    for magnitude in -low, high - 1:
        if not is_static_int(magnitude):
            is_representable = torch.full((), magnitude, device=device) <= limit
            assert_async(is_representable, f"{message}, but [low, high) exceeds that range")
        elif magnitude > limit:
            raise ValueError(f"{message}, but low is {low} and high is {high}")


def randint(
    low: int | None = None,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    out: Tensor | None = None,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: torch.memory_format | None = None,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Return a tensor of integers from `[low, high)`, without modulo bias.

    The call is `randint(high, size)` or `randint(low, high, size)`. The values differ from those of
    `torch.randint`, which has modulo bias.

    Args:
        low: The inclusive lower bound. Defaults to 0.
        high: The exclusive upper bound.
        size: The shape.
        out: A tensor to resize and fill instead of a new one.
        dtype: A bool, integer or floating-point dtype. Defaults to that of `out`, or to int64.
        layout: The layout, which must be `torch.strided`.
        device: The device. Defaults to `torch.get_default_device()`.
        requires_grad: Whether the result requires grad.
        pin_memory: Whether to allocate a CPU result in pinned memory.
        memory_format: The memory format. Defaults to `torch.contiguous_format`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of the result.
            With a key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which the result is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        A new tensor, or `out`.

    Raises:
        ValueError: `high` or `size` is missing, `low >= high`, `dtype` cannot represent the range
            or differs from that of `out`, or the key, generator, engine or slice is invalid.

    Example:
        >>> gpurand.randint(10, [6], key=gpurand.key(0))
        tensor([8, 5, 7, 2, 0, 2])
    """
    if size is None and isinstance(high, Sequence):
        high, size = None, high
    if high is None:
        low, high = 0, low
    if high is None or size is None:
        raise ValueError(
            f"gpurand: randint: the call needs high and size, but high is {high} and size is {size}"
        )
    # torch also accepts Python types, such as int.
    if not isinstance(dtype, torch.dtype | None):
        dtype = torch.empty(0, dtype=dtype, device="meta").dtype
    if out is not None and dtype not in (None, out.dtype):
        raise ValueError(
            f"gpurand: randint: dtype must be None or that of out; it is {dtype}, "
            f"but out is {out.dtype}"
        )
    dtype = dtype or (torch.int64 if out is None else out.dtype)
    bounds = 0 if low is None else to_python_scalar(low), to_python_scalar(high)
    arguments = *bounds, generator, key, engine, global_shape, global_offset
    allocate_tensor = partial(
        _allocate_tensor, (size,), layout=layout, pin_memory=pin_memory, memory_format=memory_format
    )
    if dtype.is_floating_point:
        device = out.device if device is None and out is not None else device
        _check_representable(dtype, *bounds, device)
        integers = allocate_tensor(dtype=torch.int64, device=device)
        integers = RANDINT.fill_new_tensor(integers, *arguments)
        t = integers.to(dtype) if out is None else out.resize_(size).copy_(integers)
    else:
        fill = RANDINT.fill_new_tensor if out is None else RANDINT.fill
        t = fill(allocate_tensor(dtype=dtype, device=device, out=out), *arguments)
    return t.requires_grad_() if requires_grad else t
