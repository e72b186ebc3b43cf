"""`python -m gpurand words`: an unbounded stream of 32-bit words for a statistical test suite."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import torch
from torch import Tensor

from gpurand import _C
from gpurand._ops.discrete import bernoulli_, bits_
from gpurand._ops.keys import key, split
from gpurand._overrides.context import use_portable

CHUNK_SIZE = 2**21  # elements in one fill
_MAX_GLOBAL_SIZE = 2**49  # elements in the portable stream of one key


def _make_portable_mode_keys(states: Iterable[tuple[int, int]]) -> Tensor:
    """Return the key that portable mode uses in each generator state `(seed, call_count)`."""
    generator, keys = torch.Generator(), []
    with use_portable():
        for seed, call_count in states:
            _C.set_seed_and_call_count(generator, seed % 2**64, call_count % 2**63)
            keys.append(torch.ops.gpurand.draw_key(torch.empty(0), generator=generator))
    return torch.stack(keys)


# For each value of --interleave, a function that returns the keys of `n` streams.
INTERLEAVINGS: dict[str, Callable[[int, int, int], Tensor]] = {
    "seeds": lambda seed, offset, n: key(range(seed, seed + n), offset),
    "offsets": lambda seed, offset, n: key(seed, range(offset, offset + n)),
    "split": lambda seed, offset, n: split(key(seed, offset), n),
    "mode-calls": lambda seed, offset, n: _make_portable_mode_keys(
        (seed, offset + i) for i in range(n)
    ),
    "mode-seeds": lambda seed, offset, n: _make_portable_mode_keys(
        (seed + i, offset) for i in range(n)
    ),
}


def _pack_bits(bits: Tensor) -> Tensor:
    """Pack 32 bools into each word, low bit first. This overwrites `bits`."""
    # The multiplication moves the low bits of 8 bytes into the most significant byte.
    products = bits.view(torch.int64).mul_(0x0102040810204080).view(torch.uint8)
    return products[..., 7::8].contiguous().view(torch.int32)


@dataclass
class WordSource:
    """The stream that the command's options of the same names select."""

    engine: str
    seed: int
    offset: int
    device: str
    interleave: str | None
    streams: int
    bernoulli: bool

    def write(self, file: BinaryIO, word_count: int | None) -> None:
        """Write `word_count` words to `file`, or an unbounded stream if it is None."""
        buffer = bytearray()
        for words in self._generate_chunks():
            buffer = buffer or bytearray(words.nbytes)
            torch.frombuffer(buffer, dtype=torch.int32).view_as(words.T).copy_(words.T)
            if word_count is not None and word_count <= words.numel():
                file.write(buffer[: 4 * word_count])
                return
            file.write(buffer)
            word_count = word_count and word_count - words.numel()

    def _generate_chunks(self) -> Iterator[Tensor]:
        """Yield int32 tensors with the next words of each stream in one row."""
        stream_count = self.streams if self.interleave else 1
        shape = stream_count, 32 * max(1, CHUNK_SIZE // (32 * stream_count))
        dtype = torch.bool if self.bernoulli else torch.int32
        t = torch.empty(shape, dtype=dtype, device=self.device)
        for kwargs in self._generate_fill_kwargs(*shape):
            if self.bernoulli:
                yield _pack_bits(bernoulli_(t, engine=self.engine, **kwargs))
            elif self.engine == "torch":  # it does not support bits_
                pairs = t.view(torch.int64).random_(-(2**63), None, **kwargs).view(torch.int32)
                yield pairs.view(-1, 2).flip(1).view(shape)  # torch generates the high word first
            else:
                yield bits_(t, engine=self.engine, **kwargs)

    def _generate_fill_kwargs(self, stream_count: int, length: int) -> Iterator[dict[str, Any]]:
        """Return the keyword arguments of successive fills of `length` elements per stream."""
        starts = itertools.count(0, length)
        if self.engine == "portable":
            keys = INTERLEAVINGS[self.interleave or "seeds"](self.seed, self.offset, stream_count)
            global_shape = stream_count, _MAX_GLOBAL_SIZE // stream_count
            kwargs = {"key": keys.to(self.device), "global_shape": global_shape}
            return ({**kwargs, "global_offset": (0, start)} for start in starts)
        if self.interleave:
            raise ValueError(
                "gpurand: words: --interleave needs the portable engine, but --engine is "
                f"{self.engine!r}"
            )
        if self.engine == "torch":
            if self.offset:
                raise ValueError(
                    f"gpurand: words: --offset must be 0 for --engine torch, but is {self.offset}"
                )
            generator = torch.Generator(self.device).manual_seed(self.seed)
            return itertools.repeat({"generator": generator})
        return ({"key": key(self.seed, self.offset + start)} for start in starts)
