"""Reproducible random number generation for PyTorch, with the same values on every device."""

# ruff: noqa: E402  (the other modules need the extension at import)
import pkgutil

# In a checkout, this directory shadows the installed package, which has the compiled extension.
__path__ = pkgutil.extend_path(__path__, __name__)

from gpurand import _loader

_loader.load_extension()

from gpurand import _registration
from gpurand._dropout import Dropout
from gpurand._ops.continuous import (
    beta_,
    cauchy_,
    dirichlet_,
    exponential_,
    gamma_,
    gumbel_,
    log_normal_,
    logistic_,
    normal_,
    rand_uniform_,
    trunc_normal_,
    uniform_,
)
from gpurand._ops.discrete import bernoulli_, binomial_, bits_, geometric_, poisson_, randint_
from gpurand._ops.dropout import dropout
from gpurand._ops.engines import torch_cuda, torch_rocm
from gpurand._ops.factories import rand, rand_like, randint, randn, randn_like
from gpurand._ops.fused import add_noise_, add_stochastic_, copy_stochastic_
from gpurand._ops.keys import fold_in, key, split
from gpurand._ops.sampling import categorical, multinomial, randperm, randperm_
from gpurand._ops.sobol import sobol_
from gpurand._overrides.context import accelerate, use_portable

_registration.register_ops()

__version__ = "0.2.0"
__all__ = [
    "Dropout",
    "accelerate",
    "add_noise_",
    "add_stochastic_",
    "bernoulli_",
    "beta_",
    "binomial_",
    "bits_",
    "categorical",
    "cauchy_",
    "copy_stochastic_",
    "dirichlet_",
    "dropout",
    "exponential_",
    "fold_in",
    "gamma_",
    "geometric_",
    "gumbel_",
    "key",
    "log_normal_",
    "logistic_",
    "multinomial",
    "normal_",
    "poisson_",
    "rand",
    "rand_like",
    "rand_uniform_",
    "randint",
    "randint_",
    "randn",
    "randn_like",
    "randperm",
    "randperm_",
    "sobol_",
    "split",
    "torch_cuda",
    "torch_rocm",
    "trunc_normal_",
    "uniform_",
    "use_portable",
]
