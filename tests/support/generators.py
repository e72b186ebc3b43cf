"""Seeding and inspection of torch's default generators."""

import torch


def get_default_generator(device):
    if device == "cpu":
        return torch.default_generator
    torch.cuda.init()
    return torch.cuda.default_generators[torch.cuda.current_device()]


def call_with_seed(function, *args, seed=7):
    """Seed the default generators with `seed`, then return `function(*args)`."""
    torch.manual_seed(seed)
    return function(*args)


def count_portable_calls():
    """Return the number of random calls since the last seeding. Requires portable mode."""
    with torch.random.fork_rng(devices=[]):
        next_value = torch.rand((), dtype=torch.float64)
        torch.manual_seed(torch.initial_seed())
        return next(i for i in range(999) if torch.rand((), dtype=torch.float64) == next_value)
