"""Compare one training run on the CPU and on a GPU, with and without use_portable()."""

import torch
from torch import nn

import gpurand


def train_model(device: str) -> torch.Tensor:
    """Return the loss of each step. Initialization, data, shuffling and dropout use only torch."""
    torch.manual_seed(0)
    with torch.device(device):
        model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 1))
        inputs = torch.randn(640, 32)
        batches = torch.randperm(len(inputs)).chunk(10)
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.05), []
    for batch in batches:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs[batch]), inputs[batch].sum(1, keepdim=True))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


device = "cuda" if torch.cuda.is_available() else "cpu"
for is_portable in False, True:
    with gpurand.use_portable(is_portable):
        max_difference = (train_model(device) - train_model("cpu")).abs().max()
    print(f"portable={is_portable}: max loss difference, {device} vs. cpu: {max_difference:.1e}")
assert max_difference < 1e-4
