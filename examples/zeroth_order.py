"""Fine-tuning without a backward pass (MeZO), and without storing the perturbation direction.

Each step evaluates the loss on both sides of the weights along one random direction. The same key
regenerates that direction on each use. A weight is perturbed in a temporary when its layer reads
it, since adding the noise in place and subtracting it again would leave a rounding error.

The optional command-line argument names a pretrained model, such as distilbert/distilgpt2.
"""

import sys
from collections.abc import Callable

import torch
import transformers
from torch import Tensor
from torch.nn.utils import parametrize

import gpurand


class ZerothOrderOptimizer:
    """Gradient descent along one random direction for each step."""

    def __init__(self, model: torch.nn.Module, learning_rate: float, epsilon: float = 1e-3) -> None:
        self.learning_rate, self.epsilon = learning_rate, epsilon
        self.weights = list(model.parameters())
        self.scale = 0.0
        self.keys: dict[Tensor, Tensor] = {}
        for module in list(model.modules()):
            for name, _ in list(module.named_parameters(recurse=False)):
                parametrize.register_parametrization(module, name, Perturbation(self))

    @torch.no_grad()
    def step(self, compute_loss: Callable[[], Tensor], key: Tensor) -> Tensor:
        self.keys = dict(zip(self.weights, gpurand.split(key, len(self.weights)), strict=True))
        losses = []
        for sign in 1, -1:
            self.scale = sign * self.epsilon
            losses.append(compute_loss())
        self.scale = 0.0
        # step_size remains a tensor, which avoids a host-device synchronization.
        step_size = -self.learning_rate * (losses[0] - losses[1]) / (2 * self.epsilon)
        for weight, weight_key in self.keys.items():
            if weight.element_size() > 2:
                gpurand.add_noise_(weight, step_size, key=weight_key)
            else:  # rounding to nearest would discard most small updates of a 16-bit weight
                direction = gpurand.randn_like(weight, dtype=torch.float32, key=weight_key)
                rounding_key = gpurand.fold_in(weight_key, "rounding")
                gpurand.add_stochastic_(weight, direction, step_size, key=rounding_key)
        return (losses[0] + losses[1]) / 2


class Perturbation(torch.nn.Module):
    """A parametrization that returns `weight + optimizer.scale * direction`."""

    def __init__(self, optimizer: ZerothOrderOptimizer) -> None:
        super().__init__()
        self.optimizer = optimizer

    def forward(self, weight: Tensor) -> Tensor:
        if self.optimizer.scale == 0:
            return weight
        key = self.optimizer.keys[weight]
        return gpurand.add_noise_(weight.clone(), self.optimizer.scale, key=key)


def main(model_name: str | None = None) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    if model_name:
        model = transformers.AutoModelForCausalLM.from_pretrained(model_name)
        learning_rate = 1e-6
    else:
        config = transformers.GPT2Config(
            vocab_size=64, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
        )
        model, learning_rate = transformers.GPT2LMHeadModel(config), 3e-3
    optimizer = ZerothOrderOptimizer(model.to(device).eval(), learning_rate)
    tokens = torch.arange(32, device=device)[None] % 8

    keys = gpurand.split(gpurand.key(1), 200)
    losses = [optimizer.step(lambda: model(tokens, labels=tokens).loss, key) for key in keys]
    print(f"initial loss: {losses[0]:.2f}; final loss: {losses[-1]:.2f}")
    assert losses[-1] < 0.8 * losses[0]


if __name__ == "__main__":
    main(*sys.argv[1:])
