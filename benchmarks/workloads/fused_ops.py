"""Noise addition, stochastic rounding and dropout, against torch, Inductor and Triton."""

import contextlib
import importlib.util
import runpy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from harness.cases import KEY, format_dtype
from harness.timing import Call, measure_eager_times, measure_kernel_times, measure_peak_gpu_bytes
from harness.workload import TableRow, Workload
from torch import Tensor, bfloat16, float32

import gpurand

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
ZEROTH_ORDER_EPSILON = 1e-3
ZEROTH_ORDER_LEARNING_RATE = 1e-7
type BinaryOp = Callable[[Tensor, Tensor], Any]  # accepts (tensor, other); may ignore `other`


@dataclass
class FusedCase:
    op_name: str
    dtypes: tuple[torch.dtype, torch.dtype]  # of `tensor` and `other`
    make_args: Callable[[Tensor], tuple[Any, ...]]  # from `other`, the arguments after `tensor`
    bandwidth_baseline: BinaryOp  # a deterministic op that accesses the same memory
    torch_baseline: BinaryOp | None
    kwargs: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        dtypes = self.dtypes if "stochastic" in self.op_name else self.dtypes[:1]
        dtype_names = " from ".join(map(format_dtype, dtypes))
        return " ".join([self.op_name, *self.kwargs.values(), dtype_names])

    def make_gpurand_op(self, namespace: Any) -> BinaryOp:
        """Return the op from `namespace`, which is gpurand or torch.ops.gpurand."""
        op = getattr(namespace, self.op_name)
        return lambda tensor, other: op(tensor, *self.make_args(other), **self.kwargs)

    def make_operands(self, element_count: int, device: str) -> list[Tensor]:
        return [
            gpurand.randn(element_count, device=device, key=KEY).to(dtype) for dtype in self.dtypes
        ]


def round_stochastically_with_torch(destination: Tensor, source: Tensor) -> Tensor:
    """Round float32 `source` into bfloat16 `destination`: add 16 random bits, then truncate."""
    bits = torch.randint_like(source, 2**16, dtype=torch.int32)
    bits = bits.add_(source.view(torch.int32)).bitwise_and_(-(2**16))
    return destination.copy_(bits.view(float32))


def make_add_noise_case(
    dtype: torch.dtype, sample_noise_like: Callable[[Tensor], Tensor], **kwargs: str
) -> FusedCase:
    return FusedCase(
        "add_noise_",
        (dtype, dtype),
        make_args=lambda _: (0.01,),
        bandwidth_baseline=lambda tensor, _: tensor.mul_(0.99),
        torch_baseline=lambda tensor, _: tensor.add_(sample_noise_like(tensor), alpha=0.01),
        kwargs=kwargs,
    )


FUSED_CASES = [
    make_add_noise_case(bfloat16, torch.randn_like),
    make_add_noise_case(float32, torch.randn_like),
    make_add_noise_case(
        bfloat16, lambda tensor: torch.empty_like(tensor).uniform_(-1, 1), noise="uniform"
    ),
    make_add_noise_case(
        bfloat16,
        lambda tensor: torch.empty_like(tensor).bernoulli_().mul_(2).sub_(1),
        noise="rademacher",
    ),
    *(
        FusedCase(
            "copy_stochastic_",
            dtypes,
            make_args=lambda other: (other,),
            bandwidth_baseline=Tensor.copy_,
            torch_baseline=round_stochastically_with_torch if dtypes[0] == bfloat16 else None,
        )
        for dtypes in (
            (bfloat16, float32),
            (torch.float16, float32),
            (torch.float8_e4m3fn, float32),
            (torch.float8_e4m3fn, bfloat16),
        )
    ),
    FusedCase(
        "add_stochastic_",
        (bfloat16, bfloat16),
        make_args=lambda other: (other, 0.01),
        bandwidth_baseline=lambda tensor, other: tensor.add_(other, alpha=0.01),
        torch_baseline=lambda tensor, other: round_stochastically_with_torch(
            tensor, tensor.float().add_(other, alpha=0.01)
        ),
    ),
    *(
        FusedCase(
            "dropout",
            (dtype, dtype),
            make_args=lambda _: (0.1,),
            bandwidth_baseline=lambda tensor, _: tensor * 0.9,
            torch_baseline=lambda tensor, _: F.dropout(tensor, 0.1),
        )
        for dtype in (bfloat16, float32)
    ),
]


def measure_fused_ops(device: str, standard_size: int) -> Iterator[TableRow]:
    for case in FUSED_CASES:
        torch.compiler.reset()
        gpurand_op = case.make_gpurand_op(gpurand)
        ops = {
            "Bandwidth baseline": case.bandwidth_baseline,
            "gpurand": gpurand_op,
            "gpurand, compiled": torch.compile(gpurand_op),
        }
        if case.torch_baseline:
            ops |= {"torch": case.torch_baseline, "Inductor": torch.compile(case.torch_baseline)}
        if case.torch_baseline and device == "cuda" and not case.kwargs:
            with contextlib.suppress(ImportError):
                from baselines.triton_fused_ops import make_triton_op

                ops["Triton"] = make_triton_op(case.op_name)
        tensor, other = case.make_operands(standard_size, device)
        calls: dict[str, Call] = {name: partial(op, tensor, other) for name, op in ops.items()}
        row: TableRow = {"Op": str(case), **measure_kernel_times(calls, device)}
        result_bytes = tensor.nbytes if case.op_name == "dropout" else 0  # the others are in-place
        for name in "gpurand", "torch":
            if device == "cuda" and name in calls:
                temporary_bytes = max(measure_peak_gpu_bytes(calls[name]) - result_bytes, 0)
                row[f"{name}, MB"] = temporary_bytes // 10**6
        yield row


def measure_fused_op_sizes(device: str, standard_size: int) -> Iterator[TableRow]:
    element_counts = [count for count in (10_007, 300_007, 10_000_019) if count <= standard_size]
    for case in FUSED_CASES:
        if not case.torch_baseline:
            continue
        ops = {
            "torch": case.torch_baseline,
            "wrapper": case.make_gpurand_op(gpurand),
            "torch.ops": case.make_gpurand_op(torch.ops.gpurand),
        }
        row: TableRow = {"Op": str(case)}
        for element_count in element_counts:
            operands = case.make_operands(element_count, device)
            calls: dict[str, Call] = {name: partial(op, *operands) for name, op in ops.items()}
            times = measure_eager_times(calls, device)
            row[f"{element_count:,}"] = ", ".join(
                f"{times['torch'] / times[call_path]:.1f}" for call_path in ("wrapper", "torch.ops")
            )
        yield row


def compare_calls(label: str, device: str, **calls: Call) -> TableRow:
    """Return the eager times of `calls` and, on a GPU, the peak memory of torch and gpurand."""
    row: TableRow = {"Workload": label, **measure_eager_times(calls, device)}
    if device == "cuda":
        for name in "torch", "gpurand":
            row[f"{name}, MB"] = measure_peak_gpu_bytes(calls[name]) // 10**6
    return row


def run_dropout_forward_backward(dropout: Callable[..., Tensor], inputs: Tensor) -> None:
    torch.autograd.grad(dropout(inputs, 0.1), inputs, inputs.detach())


def measure_dropout_training(device: str, standard_size: int) -> Iterator[TableRow]:
    for dtype, size in (bfloat16, standard_size), (float32, standard_size), (bfloat16, 10_007):
        inputs = torch.randn(size, dtype=dtype, device=device, requires_grad=True)
        yield compare_calls(
            f"Dropout, forward and backward, {size:,} {format_dtype(dtype)}",
            device,
            torch=partial(run_dropout_forward_backward, F.dropout, inputs),
            gpurand=partial(run_dropout_forward_backward, gpurand.dropout, inputs),
        )


def add_noise_with_torch(weights: list[Tensor], alpha: float) -> None:
    for weight in weights:
        weight.add_(torch.randn_like(weight), alpha=alpha)


def add_seeded_noise_with_torch(weights: list[Tensor], alpha: Tensor | float) -> None:
    torch.manual_seed(1)
    add_noise_with_torch(weights, float(alpha))


@torch.no_grad()
def run_zeroth_order_step(
    compute_loss: Callable[[], Tensor], add_noise: Callable[[Tensor | float], object]
) -> None:
    """Run a MeZO step in place. `add_noise(alpha)` must add alpha times a fixed direction.

    This measures three noise passes over the weights and two forward passes. For training, use
    examples/zeroth_order.py, which avoids the rounding error of in-place perturbation.
    """
    add_noise(ZEROTH_ORDER_EPSILON)
    positive_loss = compute_loss()
    add_noise(-2 * ZEROTH_ORDER_EPSILON)
    negative_loss = compute_loss()
    derivative = (positive_loss - negative_loss) / (2 * ZEROTH_ORDER_EPSILON)
    add_noise(ZEROTH_ORDER_EPSILON - ZEROTH_ORDER_LEARNING_RATE * derivative)


def measure_model_updates(device: str) -> Iterator[TableRow]:
    import transformers

    config = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=5632,
        num_key_value_heads=4,
        num_hidden_layers=22 if device == "cuda" else 1,
        vocab_size=32_000 if device == "cuda" else 500,
    )
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=bfloat16).eval()
        tokens = torch.randint(500, (8, 128) if device == "cuda" else (1, 8))
    weights = [weight.detach() for weight in model.parameters()]
    parameter_count = sum(map(Tensor.numel, weights))
    flat_buffer = weights[0].new_zeros(parameter_count)
    yield compare_calls(
        f"Perturbing {parameter_count / 1e9:.2f}B bfloat16 weights in {len(weights)} tensors",
        device,
        torch=partial(add_noise_with_torch, weights, 1e-4),
        gpurand=partial(gpurand.add_noise_, weights, 1e-4),
        bandwidth_baseline=partial(flat_buffer.mul_, 0.9),
    )

    run_step = partial(run_zeroth_order_step, lambda: model(tokens, labels=tokens).loss)
    yield compare_calls(
        f"In-place zeroth-order step on that model, {tokens.numel():,} tokens",
        device,
        torch=partial(run_step, partial(add_seeded_noise_with_torch, weights)),
        gpurand=partial(run_step, partial(gpurand.add_noise_, weights, key=KEY)),
    )

    for weight in weights:
        weight.grad = torch.randn_like(weight)
    example = runpy.run_path(str(EXAMPLES_DIRECTORY / "bfloat16_adamw.py"))
    yield compare_calls(
        "AdamW step on that model (torch rounds to nearest)",
        device,
        torch=torch.optim.AdamW(weights, foreach=True).step,
        gpurand=example["StochasticAdamW"](weights, 1e-3).step,
    )


def measure_fused_op_applications(device: str, standard_size: int) -> Iterator[TableRow]:
    yield from measure_dropout_training(device, standard_size)
    lora_weights = [torch.zeros(16, 4096, dtype=bfloat16, device=device) for _ in range(448)]
    yield compare_calls(
        "Perturbing 448 LoRA tensors of 16 x 4,096",
        device,
        torch=partial(add_noise_with_torch, lora_weights, 0.01),
        gpurand=partial(gpurand.add_noise_, lora_weights, 0.01),
    )
    if importlib.util.find_spec("transformers"):
        yield from measure_model_updates(device)


WORKLOADS = (
    Workload(
        "fused_ops",
        "Fused ops at the standard size: time in us, and temporary memory",
        measure_fused_ops,
    ),
    Workload(
        "fused_op_sizes",
        "Eager speedup of fused ops over torch by element count: wrapper, torch.ops",
        measure_fused_op_sizes,
    ),
    Workload(
        "fused_op_applications",
        "Fused ops in applications: eager time in us, and peak memory",
        measure_fused_op_applications,
    ),
)
