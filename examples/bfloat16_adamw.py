"""AdamW with weights and moments in bfloat16, without float32 master weights.

Rounding to nearest discards every update below 0.2% to 0.4% of a weight. Stochastic rounding
preserves such updates in expectation.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

import gpurand


class StochasticAdamW:
    """AdamW that rounds the updates of the weights and second moments stochastically."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float = 0.01) -> None:
        self.weights, self.lr, self.weight_decay = list(weights), lr, weight_decay
        self.first_moments = [torch.zeros_like(weight) for weight in self.weights]
        self.second_moments = [torch.zeros_like(weight) for weight in self.weights]
        self.key, self.step_count = gpurand.key(0), 0

    @torch.no_grad()
    def step(self, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8) -> None:
        self.step_count += 1
        moment_key, weight_key = gpurand.split(gpurand.fold_in(self.key, self.step_count))
        gradients = [weight.grad for weight in self.weights]
        torch._foreach_lerp_(self.first_moments, gradients, 1 - beta1)
        # Rounding to nearest would also discard this update, which is scaled by 1 - beta2.
        moment_updates = torch._foreach_mul(gradients, gradients)
        torch._foreach_sub_(moment_updates, self.second_moments)
        gpurand.add_stochastic_(self.second_moments, moment_updates, 1 - beta2, key=moment_key)

        bias_correction = (1 - beta2**self.step_count) ** 0.5
        denominators = torch._foreach_sqrt(self.second_moments)
        torch._foreach_add_(denominators, eps * bias_correction)
        updates = torch._foreach_mul(self.weights, self.weight_decay)
        scale = bias_correction / (1 - beta1**self.step_count)
        torch._foreach_addcdiv_(updates, self.first_moments, denominators, scale)
        gpurand.add_stochastic_(self.weights, updates, -self.lr, key=weight_key)


def train_linear_model(
    make_optimizer: Callable[..., StochasticAdamW | torch.optim.AdamW], dtype: torch.dtype
) -> float:
    """Fit a weight matrix of `dtype` by least squares, and return the final loss."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    input_key, target_key = gpurand.split(gpurand.key(1))
    inputs = gpurand.randn(256, 64, key=input_key, device=device)
    target_weight = 1 + gpurand.rand(64, 16, key=target_key, device=device)
    weight = torch.ones_like(target_weight, dtype=dtype, requires_grad=True)
    optimizer = make_optimizer([weight], lr=1e-3)
    for _ in range(2000):
        weight.grad = None
        loss = (inputs @ (weight.float() - target_weight)).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()


if __name__ == "__main__":
    float32_loss = train_linear_model(torch.optim.AdamW, torch.float32)
    nearest_loss = train_linear_model(torch.optim.AdamW, torch.bfloat16)
    stochastic_loss = train_linear_model(StochasticAdamW, torch.bfloat16)
    print(f"float32 loss: {float32_loss:.3f}")
    print(f"bfloat16 loss, rounding to nearest: {nearest_loss:.3f}")
    print(f"bfloat16 loss, stochastic rounding: {stochastic_loss:.3f}")
    assert stochastic_loss < nearest_loss / 100
