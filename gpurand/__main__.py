"""Describe the installation, and check and benchmark it on this machine."""

import argparse
import signal
import sys

from gpurand._cli.raw_output import INTERLEAVINGS, WordSource
from gpurand._cli.self_check import run_self_check


def parse_count(text: str) -> int:
    try:
        count = int(text, 0)
    except ValueError:
        count = 0
    if count < 1:
        raise argparse.ArgumentTypeError(f"invalid count {text!r}: expected a positive integer")
    return count


def main() -> int:
    parser = argparse.ArgumentParser("python -m gpurand", description=__doc__)
    words_parser = parser.add_subparsers(dest="command").add_parser(
        "words",
        help="write an engine's raw words to standard output, for a statistical test suite",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    words_parser.add_argument("--engine", default="portable", help="a name from docs/engines.md")
    words_parser.add_argument("--seed", type=int, default=0, help="seed of the first key")
    words_parser.add_argument("--offset", type=int, default=0, help="offset of the first key")
    words_parser.add_argument("--device", default="cpu", help="device that generates the words")
    words_parser.add_argument(
        "--interleave", choices=INTERLEAVINGS, help="read the streams of related keys round-robin"
    )
    words_parser.add_argument(
        "--streams", type=parse_count, default=256, help="number of keys to interleave"
    )
    words_parser.add_argument(
        "--bernoulli", action="store_true", help="pack the results of bernoulli_(p=0.5) into words"
    )
    words_parser.add_argument("--count", type=parse_count, help="stop after this many 32-bit words")
    options = vars(parser.parse_args())
    if options.pop("command") is None:
        return 0 if run_self_check() else 1

    if sys.stdout.isatty():
        words_parser.error("the output is binary; pipe it into a program or a file")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # exit quietly when the reader closes the pipe
    word_count = options.pop("count")
    try:
        WordSource(**options).write(sys.stdout.buffer, word_count)
    except (ValueError, RuntimeError) as error:
        words_parser.error(str(error))
    return 0


if __name__ == "__main__":
    sys.exit(main())
