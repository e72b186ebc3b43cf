"""Batch-invariant decoding with per-request seeds, as in an inference server.

A request's tokens do not depend on the other requests in its batch, provided that the model's
logits do not. The optional command-line argument is a model name (default: distilgpt2).
"""

import sys
from dataclasses import dataclass

import torch
import transformers
from torch import Tensor

import gpurand


@dataclass
class Request:
    seed: int
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0


@torch.no_grad()
def generate_tokens(
    model: transformers.PreTrainedModel, prompt: Tensor, requests: list[Request], token_count: int
) -> Tensor:
    keys = gpurand.key([request.seed for request in requests], device=prompt.device)
    options = {
        name: torch.tensor([getattr(request, name) for request in requests], device=prompt.device)
        for name in ("temperature", "top_k", "top_p")
    }
    tokens = prompt.expand(len(requests), -1)
    for position in range(token_count):
        logits = model(tokens, use_cache=False).logits[:, -1]
        next_tokens = gpurand.categorical(logits, key=gpurand.fold_in(keys, position), **options)
        tokens = torch.cat([tokens, next_tokens[:, None]], dim=1)
    return tokens


def main(model_name: str = "distilbert/distilgpt2") -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
    model = transformers.AutoModelForCausalLM.from_pretrained(model_name).to(device).eval()
    prompt_text = "The best thing about random numbers is"
    prompt = tokenizer(prompt_text, return_tensors="pt").input_ids.to(device)
    requests = [Request(11, top_k=50), Request(22, 0.8, top_p=0.9), Request(33, 0.0)]

    batched_tokens = generate_tokens(model, prompt, requests, 20)
    for request, tokens in zip(requests, batched_tokens, strict=True):
        is_batch_invariant = torch.equal(generate_tokens(model, prompt, [request], 20)[0], tokens)
        print(f"{request}, {is_batch_invariant=}: {tokenizer.decode(tokens)!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
