"""The gpurand equivalents of common cuRAND, JAX and torch.func._random calls."""

import torch

import gpurand

# cuRAND: curandCreateGenerator(&g, CURAND_RNG_PSEUDO_XORWOW), seed 1234, then
# curandGenerateUniform. The engine returns cuRAND's values on any device.
uniforms = gpurand.rand(4096, key=gpurand.key(1234), engine="curand_xorwow")

# JAX: the key operations are equivalent, but the values differ.
key = gpurand.key(0)  # jax.random.key(0)
logits_key, sampling_key = gpurand.split(key)  # jax.random.split(key)
logits = gpurand.randn(3, 5, key=logits_key)  # jax.random.normal(logits_key, (3, 5))
token_key = gpurand.fold_in(sampling_key, 7)  # jax.random.fold_in(sampling_key, 7)
tokens = gpurand.categorical(logits, key=token_key)  # jax.random.categorical(token_key, logits)
keys = gpurand.split(key, 8)
rows = gpurand.rand(8, 5, key=keys)  # jax.vmap(lambda k: jax.random.uniform(k, (5,)))(keys)

# torch.func._random: gpurand accepts its keys, which are uint64 pairs of seed and offset. The
# values come from gpurand's portable engine, so they do not depend on the device.
torch_key = torch.tensor([0, 0], dtype=torch.uint64)
assert torch.equal(gpurand.randn(5, key=torch_key), gpurand.randn(5, key=key))

print(f"cuRAND's first value: {uniforms[0]:.6f}; tokens: {tokens.tolist()}; rows: {len(rows)}")
