"""Diffusion noise that is identical on the CPU and on any GPU, in any layout and precision."""

import torch

import gpurand

device = "cuda" if torch.cuda.is_available() else "cpu"
latents = torch.empty(1, 4, 64, 64, dtype=torch.bfloat16, device=device)
latents = latents.to(memory_format=torch.channels_last)

for step in range(3):
    key = gpurand.fold_in(gpurand.key(1234), step)
    noise = gpurand.randn_like(latents, key=key)
    cpu_noise = gpurand.randn(1, 4, 64, 64, key=key)
    assert torch.equal(noise.cpu(), cpu_noise.bfloat16())
    print(f"step {step}: {device} matches the CPU; first value: {cpu_noise[0, 0, 0, 0]:.4f}")
