"""Fills with torch generators: state, thread safety, CUDA streams and CUDA graphs."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.assertions import assert_same_bits
from support.generators import get_default_generator
from support.known_answers import compute_sha256
from support.op_cases import parametrize_fills
from support.subprocesses import run_script

import gpurand

parametrize_engines = pytest.mark.parametrize("engine", [None, "portable"])


@parametrize_fills
@parametrize_engines
def test_restored_and_forked_states_reproduce_samples(device, fill, engine):
    generator = get_default_generator(device)
    torch.rand(700, device=device)
    initial_state = generator.get_state()
    with torch.random.fork_rng():
        forked = fill.sample(999, device=device, engine=engine)
    first, second = (fill.sample(999, device=device, engine=engine) for _ in range(2))
    assert_same_bits(first, forked)
    assert not torch.equal(first, second)

    final_state = generator.get_state()
    explicit_generator = torch.Generator(device)
    explicit_generator.set_state(initial_state)
    assert_same_bits(
        fill.sample(999, device=device, engine=engine, generator=explicit_generator), first
    )
    assert torch.equal(generator.get_state(), final_state)


@parametrize_fills
@parametrize_engines
def test_concurrent_calls_on_shared_generator_match_serial_calls(device, fill, engine):
    def run_thread_pool(thread_count):
        generator = torch.Generator(device).manual_seed(1)

        def hash_sample(_):
            return compute_sha256(
                fill.sample(4000, device=device, engine=engine, generator=generator)
            )

        with ThreadPoolExecutor(thread_count) as pool:
            return sorted(pool.map(hash_sample, range(400))), generator.get_state().tolist()

    digests, state = run_thread_pool(8)
    assert len(set(digests)) == 400
    assert (digests, state) == run_thread_pool(1)


@pytest.mark.gpu
@parametrize_fills
def test_fill_runs_on_current_stream(fill):
    expected = fill.sample(1000, device="cuda")
    torch.manual_seed(0)
    t = torch.empty_like(expected)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        t.zero_()  # If the fill ran on another stream, this would overwrite its output.
        fill(t)
    torch.cuda.synchronize()
    assert_same_bits(t, expected)


@pytest.mark.gpu
@parametrize_fills
@parametrize_engines
@pytest.mark.parametrize("has_explicit_generator", [False, True])
def test_graph_replays_match_consecutive_eager_calls(fill, engine, has_explicit_generator):
    generator = torch.Generator("cuda") if has_explicit_generator else None
    kwargs = {"device": "cuda", "generator": generator}

    def sample_step():
        first = fill.sample(1_200_001, engine=engine, **kwargs)
        return [first, torch.randn(9, **kwargs), fill.sample(33, engine=engine, **kwargs)]

    def collect_samples(sample_step):
        (generator or get_default_generator("cuda")).manual_seed(8)
        return [t.clone() for _ in range(3) for t in (*sample_step(), torch.rand(2, **kwargs))]

    eager_samples = collect_samples(sample_step)
    graph = torch.cuda.CUDAGraph()
    if has_explicit_generator:
        graph.register_generator_state(generator)
    with torch.cuda.graph(graph):
        outputs = sample_step()
    for actual, expected in zip(
        collect_samples(lambda: graph.replay() or outputs), eager_samples, strict=True
    ):
        assert_same_bits(actual, expected)


@pytest.mark.gpu
@parametrize_fills
@pytest.mark.parametrize("seeds", [1, [1, 2, 3]])
def test_graph_replay_reads_device_keys_and_retains_captured_host_keys(fill, seeds):
    host_key, device_key = gpurand.key(seeds), gpurand.key(seeds, device="cuda")
    expected_at_capture = fill.sample(3, 50, key=host_key)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        keys = host_key, device_key, gpurand.fold_in(device_key, 5)
        host_key_output, device_key_output, derived_key_output = (
            fill.sample(3, 50, device="cuda", key=key) for key in keys
        )
        fill.sample(3, 50, device="cuda", key=host_key + 100)
    # The graph captured host keys by value and device keys by address.
    host_key += 1
    device_key += 1
    fill.sample(3, 50, device="cuda", key=host_key + 200)
    graph.replay()
    assert_same_bits(host_key_output, expected_at_capture)
    assert_same_bits(device_key_output, fill.sample(3, 50, key=host_key))
    assert_same_bits(derived_key_output, fill.sample(3, 50, key=gpurand.fold_in(host_key, 5)))


@pytest.mark.gpu
@parametrize_fills
def test_cpu_generator_raises_during_graph_capture(fill):
    generator = torch.Generator()
    state = generator.get_state()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        t = fill.sample(5, device="cuda")
        with pytest.raises(ValueError, match="captured as a constant"):
            fill(t, generator=generator, engine="portable")
    assert torch.equal(generator.get_state(), state)


@pytest.mark.slow
def test_import_has_no_global_side_effects():
    run_script(
        """
        import sys, torch
        def get_global_state():
            kernels = torch._C._dispatch_dump("aten::uniform_")
            rng_state = torch.get_rng_state().tolist()
            return kernels, rng_state, "torch.distributed.tensor" in sys.modules
        initial_state = get_global_state()
        import gpurand
        assert get_global_state() == initial_state and not torch.cuda.is_initialized()
        """
    )
