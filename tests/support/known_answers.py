"""Hashing and recording of the known-answer vectors in tests/data."""

import hashlib
import json
import sys

import torch


def compute_sha256(t):
    """Return the hexadecimal SHA-256 digest of the elements of `t` in row-major order."""
    return hashlib.sha256(t.cpu().contiguous().view(-1).view(torch.uint8).numpy()).hexdigest()


def add_known_answers(path, entries):
    """Add `entries` to the JSON file at `path`. Exit instead if a recorded value differs."""
    recorded = json.loads(path.read_text())
    if changed_names := [
        name for name in recorded if entries.get(name, recorded[name]) != recorded[name]
    ]:
        sys.exit(f"{path} was not written; these entries differ from the record: {changed_names}")
    path.write_text(json.dumps(recorded | entries, indent=0) + "\n")
