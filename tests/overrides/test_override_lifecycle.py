"""Enabling and disabling the overrides: threads, failures, cost and other libraries' kernels."""

import pytest
import torch
from support.assertions import assert_same_bits
from support.aten_cases import make_input_matrix
from support.generators import call_with_seed, count_portable_calls
from support.kernel_overrides import OVERRIDDEN_CALLS, override_kernel
from support.subprocesses import run_script
from torch._C import DispatchKey, DispatchKeySet
from torch._dynamo.testing import CompileCounter

import gpurand
from gpurand import _C

aten = torch.ops.aten


@pytest.mark.slow
def test_toggling_overrides_during_concurrent_sampling_does_not_crash(device):
    """Runs in a new process, so that the first registration is also concurrent with the calls."""
    run_script(
        f"""
        import threading, torch, gpurand
        from concurrent.futures import ThreadPoolExecutor
        stop_event = threading.Event()

        def sample_until_stopped():
            t, call_count = torch.ones(64, device="{device}"), 0
            while not stop_event.is_set():
                assert 0 <= t.uniform_().min() <= t.max() < 1
                torch.nn.functional.dropout(t, 0.5)
                assert torch.randperm(9, device=t.device).sum() == 36
                call_count += 1
            return call_count

        with ThreadPoolExecutor(8) as pool:
            futures = [pool.submit(sample_until_stopped) for _ in range(8)]
            try:
                for _ in range(2000):
                    for context in gpurand.accelerate, gpurand.use_portable:
                        with context():
                            torch.rand(1)
            finally:
                stop_event.set()
        assert all(future.result() > 0 for future in futures)
        """
    )


@pytest.mark.slow
def test_failed_installation_changes_no_state_and_can_be_retried():
    run_script(
        """
        import pytest, torch, gpurand
        from torch._inductor import compile_fx
        from support.generators import call_with_seed
        expected = call_with_seed(torch.rand, 5)
        with pytest.MonkeyPatch.context() as patch:
            patch.delattr(compile_fx, "_compile_fx_inner")
            for _ in range(2):
                with pytest.raises(AttributeError):
                    gpurand.use_portable()
                assert torch.equal(call_with_seed(torch.rand, 5), expected)
        with gpurand.use_portable():
            compiled = torch.compile(torch.rand, backend="aot_eager_decomp_partition")
            assert not torch.equal(call_with_seed(torch.rand, 5), expected)
            assert torch.equal(call_with_seed(compiled, 5), call_with_seed(torch.rand, 5))
        assert torch.equal(call_with_seed(torch.rand, 5), expected)
        """
    )


def test_calls_without_context_do_not_grow_state_stack():
    try:
        for _ in range(10_000):
            gpurand.use_portable()
        with gpurand.use_portable(False):
            assert not _C.is_portable()
        assert _C.is_portable()
        assert len(gpurand.use_portable._stack._values) <= 2
    finally:
        gpurand.use_portable(False)
    assert not _C.is_portable()


def test_contexts_can_exit_in_any_order():
    outer, inner = gpurand.use_portable(), gpurand.use_portable(part=(1, 2))
    outer.__exit__()
    assert _C.get_portable_state() == (1, 2)
    inner.__exit__()
    assert not _C.is_portable()


def test_function_is_compiled_once_per_portable_state():
    counter = CompileCounter()
    compiled = torch.compile(lambda x: torch.rand_like(x) + 1, backend=counter)
    for rank in range(3):
        compiled(make_input_matrix())
        gpurand.use_portable()(compiled)(make_input_matrix())
        with gpurand.use_portable(part=(rank, 3)), gpurand.accelerate():
            compiled(make_input_matrix())
    # Disabled, enabled, and enabled with `part`. The rank causes no recompilation.
    assert counter.frame_count == 3


@pytest.mark.slow
def test_code_compiled_before_first_use_is_cached_and_guarded():
    run_script(
        """
        import torch, gpurand
        from torch._dynamo.testing import CompileCounter
        counter = CompileCounter()
        compiled = torch.compile(lambda: torch.rand(3) + 1, backend=counter)
        frame_counts = []
        for is_portable in False, True, False, True:
            with gpurand.use_portable(is_portable):
                compiled()
            frame_counts.append(counter.frame_count)
        assert frame_counts == [1, 2, 2, 2], frame_counts
        """
    )


@pytest.mark.filterwarnings("ignore:Warning only once")
@pytest.mark.parametrize(("op_name", "dispatch_key", "call"), OVERRIDDEN_CALLS)
@pytest.mark.parametrize("is_portable", [True, False])
def test_third_party_kernel_registered_later_runs(op_name, dispatch_key, call, is_portable):
    expected = gpurand.use_portable()(call)(make_input_matrix())
    with override_kernel(op_name, dispatch_key) as calls, gpurand.use_portable(is_portable):
        call(make_input_matrix())
    assert len(calls) == 1
    with gpurand.use_portable(is_portable):
        assert_same_bits(call(make_input_matrix()), expected)


@pytest.mark.slow
def test_third_party_kernel_registered_earlier_runs_until_removed():
    run_script(
        """
        import contextlib, gpurand, torch
        from support.aten_cases import make_input_matrix
        from support.kernel_overrides import OVERRIDDEN_CALLS, override_kernel
        expected = [call(make_input_matrix()) for _, _, call in OVERRIDDEN_CALLS]
        with contextlib.ExitStack() as stack:
            call_lists = [
                stack.enter_context(override_kernel(op_name, dispatch_key))
                for op_name, dispatch_key, _ in OVERRIDDEN_CALLS
            ]
            gpurand.use_portable()
            for (_, _, call), calls in zip(OVERRIDDEN_CALLS, call_lists):
                call(make_input_matrix())
                assert len(calls) == 1
        actual = [call(make_input_matrix()) for _, _, call in OVERRIDDEN_CALLS]
        torch.testing.assert_close(actual, expected)
        """
    )


@pytest.mark.filterwarnings("ignore:Warning only once")
@pytest.mark.usefixtures("portable")
def test_third_party_fused_attention_kernel_runs_only_without_dropout():
    """Emulate the registration in torch.nn.attention.activate_flash_attention_impl."""
    op = aten._scaled_dot_product_flash_attention_for_cpu
    heads = make_input_matrix().view(1, 2, 6, 8)
    expected = op(heads, heads, heads)
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(op.default, lambda query, *_, **__: (query + 1, query), "CPU")
        assert_same_bits(op(heads, heads, heads)[0], heads + 1)
        with pytest.raises(RuntimeError, match="flash_attention_for_cpu portable"):
            op(heads, heads, heads, 0.5)
    torch.testing.assert_close(op(heads, heads, heads), expected)


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_portable_mode_has_precedence_over_third_party_fill_kernel():
    with gpurand.use_portable():
        expected = call_with_seed(torch.rand, 5)
        with override_kernel("uniform_", "CPU") as calls:
            assert_same_bits(call_with_seed(torch.rand, 5), expected)
            assert not calls
            gpurand.use_portable(False)(torch.rand)(5)
            assert len(calls) == 1


@pytest.mark.usefixtures("portable")
@pytest.mark.parametrize("device_type", ["XPU", "MPS", "XLA"])
def test_unsupported_device_error_names_op_and_device(device_type):
    keyset = DispatchKeySet(DispatchKey.BackendSelect).add(getattr(DispatchKey, device_type))
    heads = make_input_matrix().view(1, 2, 6, 8)
    for op, args in (
        (aten.uniform_.default, [make_input_matrix()]),
        (aten.native_dropout.default, [make_input_matrix(), 0.5, True]),
        (aten._scaled_dot_product_flash_attention_for_cpu.default, [heads, heads, heads, 0.5]),
    ):
        with pytest.raises(RuntimeError, match=f"{op.name()} portable.* {device_type.lower()},"):
            op.redispatch(keyset, *args)
    assert count_portable_calls() == 0


def test_attention_ops_without_dropout_are_not_rejected():
    assert [name for name in _C.list_unsupported_ops() if "no_dropout" in name] == []
    for name in _C.list_unsupported_ops():
        packet, _, overload = name.removeprefix("aten::").partition(".")
        schema = getattr(getattr(aten, packet), overload or "default")._schema
        assert {"dropout", "dropout_p"} & {argument.name for argument in schema.arguments}, name
