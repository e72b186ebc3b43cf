"""`python -m gpurand words`, which writes an engine's raw 32-bit words to standard output."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from support.op_cases import VENDOR_ENGINES
from support.subprocesses import run_python

import gpurand
from gpurand._cli.raw_output import CHUNK_SIZE, WordSource

KEY = gpurand.key(7, 8)
WORD_COUNT = CHUNK_SIZE + 1000


def run_word_source(
    word_count, device="cpu", engine="portable", offset=8, interleave=None, bernoulli=False
):
    """Return the first `word_count` words of the output for seed 7."""
    seed, stream_count, file = 7, 3, io.BytesIO()
    WordSource(engine, seed, offset, device, interleave, stream_count, bernoulli).write(
        file, word_count
    )
    return torch.frombuffer(bytearray(file.getvalue()), dtype=torch.int32)


def generate_words(*shape, **kwargs):
    return gpurand.bits_(torch.empty(shape, dtype=torch.int32), **kwargs)


@pytest.mark.parametrize("engine", ["portable", *VENDOR_ENGINES])
def test_output_matches_bits_fill_of_engine(device, engine):
    if engine in ("pcg32", "tausworthe"):  # Their ordering depends on the length of the fill.
        keys = KEY, gpurand.key(7, 8 + CHUNK_SIZE)
        expected = torch.cat([generate_words(CHUNK_SIZE, key=key, engine=engine) for key in keys])[
            :WORD_COUNT
        ]
    else:
        expected = generate_words(WORD_COUNT, key=KEY, engine=engine)
    assert torch.equal(run_word_source(WORD_COUNT, device, engine), expected)


def test_torch_engine_output_matches_mt19937():
    expected = np.random.RandomState(7).randint(0, 2**32, WORD_COUNT, np.uint32)
    assert np.array_equal(
        run_word_source(WORD_COUNT, engine="torch", offset=0).view(torch.uint32), expected
    )


@pytest.mark.parametrize(
    ("interleave", "keys"),
    [
        ("seeds", gpurand.key([7, 8, 9], 8)),
        ("offsets", gpurand.key(7, [8, 9, 10])),
        ("split", gpurand.split(KEY, 3)),
    ],
)
def test_streams_are_interleaved_round_robin(device, interleave, keys):
    expected = generate_words(3, CHUNK_SIZE // 2, key=keys).T.flatten()
    assert torch.equal(run_word_source(len(expected), device, interleave=interleave), expected)


def test_bernoulli_bits_are_packed_least_significant_first(device):
    bernoulli_bits = gpurand.bernoulli_(torch.empty(2 * CHUNK_SIZE, dtype=torch.bool), key=KEY)
    packed = run_word_source(CHUNK_SIZE // 16, device, bernoulli=True).view(torch.uint8)
    assert np.array_equal(packed, np.packbits(bernoulli_bits, bitorder="little"))


@pytest.mark.slow
def test_closed_pipe_prints_no_error():
    command = [sys.executable, "-m", "gpurand", "words", "--seed", "7", "--offset", "8"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(400) == generate_words(100, key=KEY).numpy().tobytes()
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--engine nonsense", "engine must be"),
        ("--engine pcg32 --interleave seeds", "needs the portable engine"),
        ("--count 0", "invalid count"),
    ],
)
def test_invalid_options_exit_with_usage_error(options, message):
    result = run_python("-m", "gpurand", "words", *options.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
