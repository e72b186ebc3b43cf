"""The commands of `python -m gpurand`."""
