"""Routes Python calls to the overloads of the ops in `torch.ops.gpurand`."""
