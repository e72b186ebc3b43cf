"""Benchmark cases: every fill op, dtype and engine, with sizes sampled from a seed."""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import gpurand

DTYPES = [
    *(torch.float32, torch.float64, torch.bfloat16, torch.float16),
    *(torch.complex64, torch.complex128, torch.bool),
    *(torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
]
VENDOR_ALGORITHMS = "philox", "xorwow", "mrg32k3a", "mtgp32"
ENGINES = [
    "torch",
    "portable",
    gpurand.torch_cuda(132),
    gpurand.torch_rocm(304),
    *(f"{vendor}_{name}" for vendor in ("curand", "rocrand") for name in VENDOR_ALGORITHMS),
    "pcg32",
    "tausworthe",
]
SOBOL_VARIANTS = ["unscrambled", "scrambled"]  # reported as the engines of sobol_
KEY = gpurand.key(1)


def format_dtype(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@dataclass(frozen=True)
class Fill:
    """A gpurand fill op and the positional arguments that follow its output tensor."""

    name: str
    args: tuple[Any, ...] = ()  # ("tensor",) denotes a float32 parameter of the output's shape

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.args))})"

    @property
    def has_tensor_parameter(self) -> bool:
        return self.args == ("tensor",)

    @property
    def is_packed_mask(self) -> bool:
        return self.name == "bits_" and bool(self.args)

    def make_args(self, output: Tensor) -> tuple[Any, ...]:
        if self.has_tensor_parameter:
            return (torch.rand(output.shape, device=output.device),)
        return self.args

    def make_kwargs(self, engine: str) -> dict[str, Any]:
        if self.name == "sobol_":
            return {"scramble": engine == "scrambled"}
        if engine in ("torch", "portable"):
            return {"engine": engine}
        return {"engine": engine, "key": KEY}

    def list_supported_engines(self, dtype: torch.dtype) -> list[str]:
        """Return the engines that support this op for `dtype`, with the default engine first."""
        output = torch.empty(2, 2, dtype=dtype, device="meta")
        op = getattr(gpurand, self.name)

        def is_supported(engine: str) -> bool:
            try:
                op(output, *self.make_args(output), **self.make_kwargs(engine))
            except ValueError:
                return False
            return True

        return list(filter(is_supported, SOBOL_VARIANTS if self.name == "sobol_" else ENGINES))


FILLS = [
    Fill("uniform_"),
    Fill("bernoulli_", (0.3,)),
    Fill("bernoulli_", ("tensor",)),
    Fill("normal_"),
    Fill("exponential_"),
    Fill("logistic_"),
    Fill("gumbel_"),
    Fill("trunc_normal_"),
    Fill("trunc_normal_", (0, 1, 2.5, 4)),
    Fill("trunc_normal_", (0, 1, 6, 7)),  # this interval requires rejection sampling
    Fill("randint_", (0, 100)),
    Fill("randint_", (0, 2 * 10**8)),
    Fill("bits_"),
    Fill("bits_", (0.3,)),
    Fill("sobol_"),
]


@dataclass(frozen=True)
class Layout:
    """A view of a contiguous [row_count, column_count] tensor."""

    name: str
    column_range: tuple[int, int] = (1, 1)
    make_view: Callable[[Tensor], Tensor] = lambda tensor: tensor.view(-1)
    # Returns key and shard arguments for a view. Only the portable engine supports them.
    make_key_kwargs: Callable[[Tensor], dict[str, Any]] | None = None


def make_column_shard_kwargs(output: Tensor) -> dict[str, Any]:
    """Describe `output` as shard 3 of a global tensor that is split into 64 along its columns."""
    row_count, column_count = output.shape
    return {
        "key": KEY,
        "global_shape": (row_count, 64 * column_count),
        "global_offset": (0, 3 * column_count),
    }


def make_per_row_key_kwargs(output: Tensor) -> dict[str, Any]:
    return {"key": gpurand.split(KEY.to(output.device), len(output))}


CONTIGUOUS = Layout("contiguous")
CHANNELS_LAST = Layout(
    "channels-last", (3, 256), lambda tensor: tensor.view(2, -1, tensor.size(1)).transpose(1, 2)
)
LAYOUTS = [
    CONTIGUOUS,
    Layout("misaligned", make_view=lambda tensor: tensor.view(-1)[1:]),
    Layout("transposed", (2, 50_000), lambda tensor: tensor.T),
    CHANNELS_LAST,
    Layout("sliced", (8, 50_000), lambda tensor: tensor[:, :-3]),
    Layout("stride-2", (4, 50_000), lambda tensor: tensor[:, ::2]),
    Layout("per-row keys", (4, 2000), lambda tensor: tensor, make_per_row_key_kwargs),
    Layout("column shard", (4, 2000), lambda tensor: tensor, make_column_shard_kwargs),
]
SOBOL_POINTS = Layout("points", (1, 1000), lambda tensor: tensor)
MAX_SOBOL_POINT_COUNT = 2**30


@dataclass(frozen=True)
class Case:
    """One op, dtype, layout and shape, and the engines to measure for them."""

    index: int
    fill: Fill
    dtype: torch.dtype
    layout: Layout
    shape: tuple[int, int]  # before layout.make_view
    engines: list[str]
    is_standard_size: bool = False  # whether it has the large size that is common to all fills

    def __str__(self) -> str:
        suffix = " standard" if self.is_standard_size else ""
        return f"{self.fill} {self.dtype_name} {self.layout.name}{suffix}"

    @property
    def dtype_name(self) -> str:
        return format_dtype(self.dtype)

    def allocate_output(self, device: str) -> Tensor:
        return self.layout.make_view(torch.empty(self.shape, dtype=self.dtype, device=device))


def generate_cases(seed: int, max_standard_size: int, max_size: int) -> Iterator[Case]:
    """For each op and dtype, yield a case of the standard size and a case for each layout.

    The standard size is an odd element count slightly below `max_standard_size`. The other sizes
    are log-uniform between 10 and `max_size`.
    """
    rng, indices = random.Random(seed), itertools.count()

    def sample_log_uniform(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    standard_size = max_standard_size - rng.randrange(1, max_standard_size // 64, 2)
    for fill, dtype in itertools.product(FILLS, DTYPES):
        if not (engines := fill.list_supported_engines(dtype)):
            continue
        # Sizes count random values: one per bit of a packed mask, two per complex element.
        values_per_element = 8 * dtype.itemsize if fill.is_packed_mask else 1 + dtype.is_complex
        is_sobol = fill.name == "sobol_"
        layout, column_count = (SOBOL_POINTS, 8) if is_sobol else (CONTIGUOUS, 1)
        shape = standard_size // values_per_element // column_count, column_count
        yield Case(next(indices), fill, dtype, layout, shape, engines, is_standard_size=True)

        for layout in [SOBOL_POINTS] * 3 if is_sobol else LAYOUTS:
            size = max(10, sample_log_uniform(10, max_size) // values_per_element)
            column_count = min(sample_log_uniform(*layout.column_range), size // 2)
            row_count = size // column_count
            if is_sobol:
                row_count = min(row_count, MAX_SOBOL_POINT_COUNT)
            if layout is CHANNELS_LAST:
                row_count -= row_count % 2
            case_engines = engines[:2] + [engine for engine in engines[2:] if rng.random() < 0.2]
            if layout.make_key_kwargs:
                case_engines = ["portable"]
            yield Case(next(indices), fill, dtype, layout, (row_count, column_count), case_engines)
