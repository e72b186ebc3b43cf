"""The `Dropout` module. Pickled models store this module's name, so it must not change."""

import torch
from torch import Tensor

from gpurand._ops.dropout import dropout


class Dropout(torch.nn.Dropout):
    """A `torch.nn.Dropout` module that saves a key for the backward pass instead of a mask.

    Args:
        p: The probability that an element is zeroed.
        inplace: Whether to copy the result to the input. This saves no memory.

    Raises:
        ValueError: `p` is outside `[0, 1]`.

    Example:
        >>> gpurand.Dropout(0.5)(torch.ones(6), key=gpurand.key(0))
        tensor([0., 0., 0., 2., 2., 2.])
    """

    def forward(self, input: Tensor, *, key: Tensor | None = None) -> Tensor:
        """Apply dropout to `input` in training mode, with `key` or else the default generator."""
        result = dropout(input, self.p, self.training, key=key)
        return input.copy_(result) if self.inplace and result is not input else result
