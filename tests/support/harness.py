"""Compilation of the C++ harnesses in tests/device_api, and inputs for the samplers."""

import ctypes
import os
import subprocess

import numpy as np

from support.paths import REPOSITORY_ROOT, TESTS_DIRECTORY


def compile_harness(source_name, build_directory):
    """Compile `source_name` in tests/device_api to a shared library and load it."""
    flags = ["-std=c++20", "-O1", "-ffp-contract=off", "-shared", "-fPIC"]
    flags += [f"-I{REPOSITORY_ROOT / directory}" for directory in ("csrc", "csrc/include")]
    source_path = TESTS_DIRECTORY / "device_api" / source_name
    library_path = build_directory / f"{source_path.stem}.so"
    subprocess.run(
        [os.environ.get("CXX", "c++"), *flags, source_path, "-o", library_path], check=True
    )
    return ctypes.CDLL(library_path)


def list_near_powers_of_two(bit_count):
    """Return the integers within 3 of zero or of ±2^i, modulo 2^`bit_count`."""
    boundaries = [0, *(2**i for i in range(bit_count)), *(-(2**i) for i in range(bit_count))]
    return [(boundary + delta) % 2**bit_count for boundary in boundaries for delta in range(-3, 4)]


BOUNDARY_WORDS = [0, 1, 2**31, 2**32 - 1, 2**21 - 1, 2**24 - 1]
BOUNDARY_RAW_BITS = (
    list_near_powers_of_two(64)
    + list_near_powers_of_two(32)
    + [high_word << 32 | low_word for high_word in BOUNDARY_WORDS for low_word in BOUNDARY_WORDS]
)


def generate_tail_bits(bit_count):
    """Return raw bits of every magnitude for each tail, and their tail probability."""
    generator = np.random.default_rng(0)
    words = generator.integers(2 ** (bit_count - 1), size=400_000, dtype=np.uint64)
    lower_tail = np.append(
        words >> generator.integers(bit_count, size=len(words), dtype=np.uint64),
        np.uint64([0, 2 ** (bit_count - 1) - 1]),
    )
    return (
        lower_tail,
        np.uint64(2**bit_count - 1) - lower_tail,
        (lower_tail | np.uint64(1)) / 2.0**bit_count,
    )
