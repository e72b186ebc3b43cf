"""Names of the engines that have parameters."""


def torch_cuda(sm_count: int, threads_per_sm: int = 2048) -> str:
    """Return the name of the engine that reproduces torch's values on an NVIDIA GPU.

    The engine runs on any device. It requires a key with the seed and offset of the emulated
    generator. An H100 SXM is `torch_cuda(132)`.

    Args:
        sm_count: The number of multiprocessors, `multi_processor_count` in
            `torch.cuda.get_device_properties()`.
        threads_per_sm: `max_threads_per_multi_processor` in the same properties.

    Returns:
        A value for the `engine` argument.

    Example:
        >>> gpurand.rand(3, engine=gpurand.torch_cuda(132), key=gpurand.key(0))
        tensor([0.3990, 0.5167, 0.0249])
    """
    return f"torch_cuda:{sm_count}:{threads_per_sm}"


def torch_rocm(sm_count: int, threads_per_sm: int = 2048) -> str:
    """Return the name of the engine that reproduces torch's values on an AMD GPU.

    The engine runs on any device. It requires a key with the seed and offset of the emulated
    generator.

    Args:
        sm_count: The number of compute units, `multi_processor_count` in
            `torch.cuda.get_device_properties()`.
        threads_per_sm: `max_threads_per_multi_processor` in the same properties.

    Returns:
        A value for the `engine` argument.

    Example:
        >>> gpurand.rand(3, engine=gpurand.torch_rocm(304), key=gpurand.key(0))
        tensor([0.3990, 0.5167, 0.0249])
    """
    return f"torch_rocm:{sm_count}:{threads_per_sm}"
