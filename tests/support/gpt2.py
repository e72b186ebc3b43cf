"""A small GPT-2 model and its training loop."""

import torch
import transformers
from torch.distributed import tensor

from support.assertions import assert_same_bits

GPT2_SIZES = {"vocab_size": 101, "n_positions": 32, "n_embd": 32, "n_layer": 2, "n_head": 4}
TOKEN_IDS = torch.arange(8 * 16).view(8, 16) ** 2 % 101


def build_gpt2(device, **options):
    with torch.device(device):
        config = transformers.GPT2Config(
            **GPT2_SIZES, **options, bos_token_id=0, eos_token_id=None, pad_token_id=0
        )
        return transformers.GPT2LMHeadModel(config)


def run_training_steps(model, tokens):
    """Run 10 steps of SGD on `tokens` and return the loss of each step."""
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1), []
    for _ in range(10):
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def train_gpt2(device):
    return run_training_steps(build_gpt2(device), TOKEN_IDS.to(device)).cpu()


def assert_same_weights(actual, expected):
    for actual_parameter, expected_parameter in zip(
        actual.parameters(), expected.parameters(), strict=True
    ):
        full_parameter = (
            actual_parameter.full_tensor()
            if isinstance(actual_parameter, tensor.DTensor)
            else actual_parameter
        )
        assert_same_bits(full_parameter.detach(), expected_parameter.detach())
