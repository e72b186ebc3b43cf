"""Contract tests for the private interfaces of torch, and the rule that confines them."""

import ast
import contextlib
import functools
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import DispatchKey, DispatchKeySet
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.testing import CompileCounter
from torch.autograd.function import BackwardCFunction
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import gpurand
from gpurand._torch_internals import autograd, compiler, dispatcher, functorch, utils

if dist.is_available():
    from torch.distributed import tensor as distributed_tensor
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor.experimental import context_parallel

    from gpurand._torch_internals import dtensor

PACKAGE_DIRECTORY = Path(gpurand.__file__).parent
aten = torch.ops.aten


@pytest.fixture(autouse=True)
def _reset_compiler():
    torch.compiler.reset()


@pytest.fixture
def record_calls(monkeypatch):
    """Return a function that wraps `owner.name`, and returns the list of its (args, result)."""

    def install_recorder(owner, name):
        original, calls = getattr(owner, name), []

        @functools.wraps(original)
        def record_call(*args, **kwargs):
            calls.append((args, result := original(*args, **kwargs)))
            return result

        utils.exclude_from_dynamo(record_call)
        monkeypatch.setattr(owner, name, record_call)
        return calls

    return install_recorder


@pytest.fixture
def library():
    with torch.library._scoped_library("gpurand_contract", "FRAGMENT") as library:
        yield library


def define_op(library, schema, **kernels):
    name = library.define(schema)
    for key, kernel in kernels.items():
        library.impl(name, kernel, key)
    return getattr(torch.ops.gpurand_contract, name).default


def run_python(source, *arguments):
    command = [sys.executable, "-c", source, *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, cwd=PACKAGE_DIRECTORY.parent, timeout=240
    )
    assert result.returncode == 0, result.stderr


# The confinement rule


def is_private_name(name):
    return bool(re.fullmatch(r"_(?!.*__$)\w+|py_kernels|redispatch", name))


def is_private_torch_path(path):
    root, *names = path.split(".")
    return root == "torch" and any(map(is_private_name, names))


def is_private_use(node):
    match node:
        case ast.Import(names=aliases):
            return any(is_private_torch_path(alias.name) for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases):
            return any(is_private_torch_path(f"{module}.{alias.name}") for alias in aliases)
        case ast.Attribute(value=ast.Name(id="self" | "cls")):
            return False
        case ast.Attribute(attr=name):
            return is_private_name(name)
        case ast.Constant(value=str(text)):  # for getattr, sys.modules and import_module
            return is_private_name(text) or is_private_torch_path(text)
        case ast.Compare(ops=operators) if "torch.__version__" in ast.unparse(node):
            return not all(isinstance(operator, ast.Eq | ast.NotEq) for operator in operators)
    return False


def find_private_uses(source):
    return [ast.unparse(node) for node in ast.walk(ast.parse(source)) if is_private_use(node)]


def test_only_torch_internals_names_private_interfaces():
    paths = [
        path.relative_to(PACKAGE_DIRECTORY)
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        if path.parent.name != "_torch_internals"
    ]
    assert Path("_integrations/dtensor/handlers.py") in paths
    uses = {path: find_private_uses((PACKAGE_DIRECTORY / path).read_text()) for path in paths}
    assert {path: found for path, found in uses.items() if found} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import torch._dynamo",
        "from torch._C import DispatchKey",
        "from torch.distributed.tensor import _api as api",
        "def load():\n    from torch.utils import _pytree",
        "torch._assert_async(t)",
        "op._schema.arguments",
        "self.op._schema",
        "op.py_kernels[key] = kernel",
        "op.redispatch(keys, t)",
        "getattr(t, '_local_tensor')",
        "'torch._dynamo' in sys.modules",
        "torch.__version__ < '2.14'",
    ],
)
def test_confinement_rule_detects_private_use(source):
    assert find_private_uses(source)


@pytest.mark.slow
def test_importing_gpurand_imports_no_compiler_or_dtensor():
    run_python(
        "import sys, gpurand\n"
        "from gpurand._torch_internals.utils import is_dynamo_imported\n"
        "for name in 'torch._dynamo', 'torch._inductor', 'torch.distributed.tensor':\n"
        "    assert name not in sys.modules, name\n"
        "assert not is_dynamo_imported()\n"
        "sys.modules['torch'].compile(abs, backend='eager')\n"
        "assert is_dynamo_imported()"
    )


# dispatcher


def test_schema_describes_parameters():
    op = aten.uniform_.default
    assert isinstance(op, dispatcher.OpOverload)
    assert isinstance(op, dispatcher.OperatorBase)
    assert isinstance(op.overloadpacket, dispatcher.OpOverloadPacket)
    schema = dispatcher.get_schema(op)
    assert (schema.name, schema.overload_name) == ("aten::uniform_", "")
    parameters = [(p.name, p.default_value, p.kwarg_only) for p in schema.arguments[2:]]
    assert parameters == [("to", 1, False), ("generator", None, True)]


def test_redispatch_ignores_device_of_arguments(library):
    op = define_op(library, "get_backend(Tensor t) -> int", CPU=lambda t: 1, Meta=lambda t: 2)
    t = torch.empty(1, device="meta")
    assert op(t) == 2
    assert dispatcher.redispatch(op, DispatchKeySet(DispatchKey.CPU), t) == 1


def test_call_kernel_selects_alias_key(library):
    kernels = {"CPU": lambda t: 1, "CompositeExplicitAutograd": lambda t: 2}
    op = define_op(library, "get_kernel_id(Tensor t) -> int", **kernels)
    t = torch.empty(1)
    assert op(t) == 1
    assert dispatcher.call_kernel(op, DispatchKey.CompositeExplicitAutograd, t) == 2


def test_op_list_and_kernel_query_reflect_registrations(library):
    define_op(library, "listed(Tensor t) -> int", CPU=lambda t: 1)
    assert {"gpurand_contract::listed", "aten::bernoulli_.float"} <= {*dispatcher.list_op_names()}
    assert dispatcher.has_kernel("gpurand_contract::listed", DispatchKey.CPU)
    assert not dispatcher.has_kernel("gpurand_contract::listed", DispatchKey.CUDA)


def test_packet_function_replaces_only_packet_calls(library):
    op = define_op(library, "replaced(Tensor t) -> int", CPU=lambda t: 1)
    dispatcher.set_packet_function(op.overloadpacket, lambda *args, **kwargs: (args, kwargs))
    assert op.overloadpacket("a", b=2) == (("a",), {"b": 2})
    assert op(torch.empty(1)) == 1


def test_python_kernel_wrapper_replaces_cached_kernel(library):
    op = define_op(library, "wrapped(Tensor t) -> int", CPU=lambda t: 1)
    op.py_impl(DispatchKey.CPU)(lambda t: 2)
    t = torch.empty(1)
    with enable_python_dispatcher():
        assert op(t) == 2
        dispatcher.wrap_python_kernel(op, DispatchKey.CPU, lambda kernel, t: 10 * kernel(t))
        assert op(t) == 20


def test_exclude_guard_skips_kernel_inside_block(library):
    op = define_op(library, "guarded(Tensor t) -> int", CPU=lambda t: 1, AutogradCPU=lambda t: 2)
    t = torch.empty(1)
    with dispatcher.ExcludeDispatchKeyGuard(DispatchKeySet(DispatchKey.AutogradFunctionality)):
        assert op(t) == 1
    assert op(t) == 2


def test_dispatch_mode_count_includes_active_mode():
    assert dispatcher.count_dispatch_modes() == 0
    with FlopCounterMode(display=False):
        assert dispatcher.count_dispatch_modes() == 1


# functorch


def test_transform_is_active_only_inside_vmap_and_grad():
    def multiply_by_flag(t):
        return t * functorch.is_transform_active()

    assert multiply_by_flag(torch.tensor(1.0)) == 0
    assert torch.func.grad(multiply_by_flag)(torch.tensor(1.0)) == 1
    assert torch.vmap(multiply_by_flag)(torch.ones(1)) == 1


def test_vmap_interpreter_unwraps_and_wraps_batches():
    t = torch.arange(6).view(2, 3)

    def double_batch(sample):
        vmap = functorch.get_vmap_interpreter()
        assert isinstance(vmap, functorch.VmapInterpreter)
        assert (vmap.batch_size(), vmap.randomness()) == (3, "same")
        assert functorch.unwrap_batched(t, vmap.level())[1] is None
        batch, batch_dim = functorch.unwrap_batched(sample, vmap.level())
        return functorch.add_batch_dim(2 * batch, batch_dim, vmap.level())

    assert torch.equal(torch.vmap(double_batch, in_dims=1, randomness="same")(t), 2 * t.T)


# utils


def test_assert_async_raises_message_on_cpu():
    utils.assert_async(torch.tensor(True), "unused")
    with pytest.raises(RuntimeError, match="expected message"):
        utils.assert_async(torch.tensor(False), "expected message")


def test_tree_map_only_maps_nested_values_of_one_type():
    assert utils.tree_map_only(int, str, ([1, 2.0], {"a": 3})) == (["1", 2.0], {"a": "3"})


def test_context_decorator_enters_new_context_for_each_call_and_generator_step():
    contexts = []

    def make_context():
        contexts.append(contextlib.nullcontext())
        return contexts[-1]

    def yield_context_counts():
        yield len(contexts)
        yield len(contexts)

    assert list(utils.context_decorator(make_context, yield_context_counts)()) == [1, 2]
    contexts.clear()
    count_contexts = utils.context_decorator(make_context, lambda: len(contexts))
    assert [count_contexts(), count_contexts()] == [1, 2]


def test_constant_function_runs_once_at_compile_time():
    call_flags = []

    @utils.assume_constant_result
    def get_addend():
        call_flags.append(torch.compiler.is_dynamo_compiling())
        return 3

    compiled = torch.compile(lambda t: t + get_addend(), backend="eager", fullgraph=True)
    assert [compiled(torch.tensor(1)).item() for _ in range(2)] == [4, 4]
    assert call_flags == [False]


def test_excluded_function_is_not_compiled_but_its_callee_is():
    def add_one(t):
        return t + 1

    def call_and_double(t):
        return 2 * add_one(t)

    utils.exclude_from_dynamo(call_and_double)
    counter = CompileCounter()
    assert torch.compile(call_and_double, backend=counter)(torch.tensor(1)) == 4
    assert (counter.frame_count, counter.op_count) == (1, 1)


# autograd


class Identity(torch.autograd.Function):
    @staticmethod
    def forward(ctx, t):
        return t.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def test_function_node_hook_receives_new_node(monkeypatch):
    monkeypatch.setattr(BackwardCFunction, "__init__", BackwardCFunction.__init__)  # for restoring
    nodes = []
    autograd.set_function_node_hook(lambda node: nodes.append(node))
    result = Identity.apply(torch.ones((), requires_grad=True))
    assert nodes == [result.grad_fn]


@pytest.mark.parametrize("is_compiled", [False, True])
def test_function_backward_runs_through_listed_methods(record_calls, is_compiled):
    function = torch.compile(torch.sin, backend="aot_eager") if is_compiled else Identity.apply
    result = function(torch.ones((), requires_grad=True))
    logs = [record_calls(*method) for method in autograd.FUNCTION_BACKWARD_METHODS]
    result.backward()
    assert [args[0] for calls in logs for args, _ in calls] == [result.grad_fn]


def test_checkpoint_frame_hooks_intercept_new_and_existing_frames(monkeypatch):
    def run_forward():
        t = torch.ones((), requires_grad=True)
        return checkpoint.checkpoint(torch.sin, t, use_reentrant=False)

    def record_recomputation(recompute, frame, *args):
        recomputed_frames.append(frame)
        return recompute(*args)

    created_frames, recomputed_frames = [], []
    earlier_result = run_forward()
    monkeypatch.setattr(checkpoint._CheckpointFrame, "recompute_fn", None, raising=False)
    autograd.set_checkpoint_frame_hooks(created_frames.append, record_recomputation)
    result = run_forward()
    assert (len(created_frames), recomputed_frames) == (1, [])
    result.backward()
    assert recomputed_frames == created_frames
    earlier_result.backward()
    assert len(recomputed_frames) == 2


def test_selective_checkpoint_modes_receive_saved_ops_and_share_storage(record_calls):
    forward_calls = record_calls(*autograd.SELECTIVE_FORWARD_DISPATCH)
    recompute_calls = record_calls(*autograd.SELECTIVE_RECOMPUTE_DISPATCH)
    make_contexts = functools.partial(
        checkpoint.create_selective_checkpoint_contexts, [aten.cos.default]
    )
    t = torch.ones((), requires_grad=True)
    checkpoint.checkpoint(
        lambda t: t.cos().sin(), t, use_reentrant=False, context_fn=make_contexts
    ).backward()
    (forward_mode,), (recompute_mode,) = (
        [args[0] for args, _ in calls if args[1] is aten.cos.default]
        for calls in (forward_calls, recompute_calls)
    )
    autograd.get_selective_storage(forward_mode)["marker"] = 1
    assert autograd.get_selective_storage(recompute_mode)["marker"] == 1


def test_saved_values_chooser_receives_classified_joint_graph(record_calls):
    calls = record_calls(*autograd.find_saved_values_chooser())

    def apply_checkpointed_sin(t):
        return checkpoint.checkpoint(torch.sin, t, use_reentrant=False).exp()

    compiled = torch.compile(apply_checkpointed_sin, backend="aot_eager_decomp_partition")
    compiled(torch.ones(3, requires_grad=True))
    [((graph, info, *_), saved_nodes)] = calls
    sin_node, exp_node, mul_node = (
        graph.find_nodes(op="call_function", target=op)[0]
        for op in (aten.sin.default, aten.exp.default, aten.mul.Tensor)
    )
    assert autograd.is_checkpointed(sin_node)
    assert not autograd.is_checkpointed(exp_node)
    assert info.is_required_fw(exp_node)
    assert mul_node in info.required_bw_nodes
    assert saved_nodes
    assert all(map(info.is_required_fw, saved_nodes))


# compiler


def test_added_guard_triggers_recompilation(record_calls):
    calls, counter, is_valid = record_calls(*compiler.COMPILE_FRAME), CompileCounter(), True
    compiled = torch.compile(lambda t: t + 1, backend=counter)
    compiled(torch.ones(1))
    [(_, compiled_frame)] = calls
    guard_manager = compiler.get_guard_manager(compiled_frame)
    assert isinstance(guard_manager, compiler.GuardManager)
    assert compiler.list_guard_managers() == [guard_manager]
    compiler.add_guard(guard_manager, lambda: is_valid, "is_valid")
    compiled(torch.ones(1))
    assert counter.frame_count == 1
    is_valid = False
    compiled(torch.ones(1))
    assert counter.frame_count == 2


def test_compile_lock_is_held_during_compilation():
    acquisitions = []

    def try_acquire_lock():
        acquisitions.append(is_acquired := compiler.compile_lock.acquire(blocking=False))
        if is_acquired:
            compiler.compile_lock.release()

    def compile_graph(module, _):
        (thread := threading.Thread(target=try_acquire_lock)).start()
        thread.join()
        return module

    torch.compile(lambda t: t + 1, backend=compile_graph)(torch.ones(1))
    assert acquisitions == [False]


@pytest.fixture
def _use_eager_random_settings():
    settings = compiler.EAGER_RANDOM_SETTINGS | {"force_disable_caches": True}
    with compiler.inductor_config.patch(settings):
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("_use_eager_random_settings")
def test_inductor_runs_hooked_functions_and_eager_random_kernels(record_calls):
    def apply_noise(t):
        return checkpoint.checkpoint(lambda t: t * torch.rand_like(t), t, use_reentrant=False)

    reader_logs = [record_calls(*function) for function in compiler.SETTINGS_READERS]
    graph_calls = record_calls(*compiler.COMPILE_GRAPH)
    t = torch.ones(5, requires_grad=True)
    torch.manual_seed(0)
    with compiler.inductor_config.patch(compiler.NO_REORDERING_SETTINGS):
        torch.compile(apply_noise)(t).sum().backward()
    torch.manual_seed(0)
    assert torch.equal(t.grad, torch.rand(5))
    assert all(reader_logs)
    forward_graph, backward_graph = (args[0].graph for args, _ in graph_calls)
    assert forward_graph.find_nodes(op="call_function", target=compiler.run_and_save_rng_state)
    assert backward_graph.find_nodes(op="call_function", target=compiler.run_with_rng_state)


@pytest.mark.slow
@pytest.mark.usefixtures("_use_eager_random_settings")
def test_decomposition_flag_predicts_whether_rand_like_is_kept(record_calls):
    calls = record_calls(*compiler.COMPILE_GRAPH)
    torch.compile(lambda t: torch.rand_like(t))(torch.empty(4, 5).T)
    [((module, *_), _)] = calls
    is_decomposed = not module.graph.find_nodes(op="call_function", target=aten.rand_like.default)
    assert is_decomposed == compiler.INDUCTOR_DECOMPOSES_RAND_LIKE


def test_rng_state_ops_replay_values_through_python_kernels():
    state, expected = compiler.run_and_save_rng_state(aten.rand_like.default, torch.empty(3))
    for key in DispatchKey.CUDA, DispatchKey.BackendSelect:
        assert key in compiler.run_and_save_rng_state.py_kernels
        assert key in compiler.run_with_rng_state.py_kernels
    replay = compiler.run_with_rng_state.py_kernels[DispatchKey.BackendSelect]
    assert torch.equal(replay(state, aten.rand.default, [3], device="cpu"), expected)


@pytest.mark.gpu
def test_saved_cuda_rng_state_has_16_bytes():
    t = torch.empty(3, device="cuda")
    state, _ = compiler.run_and_save_rng_state(aten.rand_like.default, t)
    assert (state.shape, state.dtype, state.device.type) == ((16,), torch.uint8, "cpu")


def test_device_type_comes_from_keyword_before_tensor():
    t = torch.empty(1)
    assert compiler.infer_device_type((1, t), {}) == "cpu"
    assert compiler.infer_device_type((t,), {"device": torch.device("cuda", 1)}) == "cuda"


def test_proxy_mode_rule_rewrites_traced_op(library):
    op = define_op(library, "rewritten(Tensor t) -> Tensor", CPU=torch.clone)

    def trace_sin(mode, op, types, args, kwargs):
        return mode.__torch_dispatch__(aten.sin.default, types, args, kwargs)

    torch.library.register_torch_dispatch(
        op, compiler.ProxyTorchDispatchMode, trace_sin, lib=library
    )
    graph = make_fx(lambda t: op(t))(torch.ones(1)).graph
    assert [node.target for node in graph.nodes if node.op == "call_function"] == [aten.sin.default]


def test_private_sampling_ops_implement_gamma_and_dirichlet():
    def sample_distributions(t):
        gamma = torch.distributions.Gamma(t, t, validate_args=False)
        return gamma.sample(), torch.distributions.Dirichlet(t, validate_args=False).sample()

    graph = make_fx(sample_distributions)(torch.ones(2)).graph
    assert set(compiler.PRIVATE_SAMPLING_OPS) <= {node.target for node in graph.nodes}


# dtensor

requires_distributed = pytest.mark.skipif(not dist.is_available(), reason="needs torch.distributed")


@pytest.fixture
def mesh(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield init_device_mesh("cpu", (1,))
    dist.destroy_process_group()


@requires_distributed
def test_local_tensor_is_storage_of_dtensor(mesh):
    t = distributed_tensor.zeros(2, device_mesh=mesh)
    dtensor.get_local_tensor(t).add_(1)
    assert t.full_tensor().tolist() == [1, 1]
    dtensor.set_local_tensor(t, replacement := torch.full([2], 5.0))
    assert t.full_tensor().tolist() == [5, 5]
    assert dtensor.get_local_tensor(replacement) is replacement


@requires_distributed
def test_op_handler_outlives_context_parallel(mesh, library):
    op = define_op(library, "handled(Tensor t, *, int n) -> int", CPU=lambda t, n: 0)
    t = distributed_tensor.zeros(2, device_mesh=mesh)
    with context_parallel(mesh, buffers=[torch.zeros(1, 8)], buffer_seq_dims=[1]):
        dtensor.register_op_handlers({op: lambda op, args, kwargs: len(args[0]) * kwargs["n"]})
        assert op(t, n=3) == 6
    assert op(t, n=4) == 8


@requires_distributed
@pytest.mark.parametrize("name", ["rand", "randn", "empty"])
def test_dtensor_factory_delegates_with_torch_factory(mesh, monkeypatch, name):
    make_dtensor = getattr(*dtensor.MAKE_DTENSOR)

    def make_ones(factory, *args, **kwargs):
        assert factory is getattr(torch, name)
        return make_dtensor(torch.ones, *args, **kwargs)

    monkeypatch.setattr(*dtensor.MAKE_DTENSOR, make_ones)
    assert getattr(distributed_tensor, name)(2, device_mesh=mesh).full_tensor().tolist() == [1, 1]


RANK_SCRIPT = """
import os, sys, warnings, torch, torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import distribute_tensor
from gpurand._torch_internals import dtensor

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
warnings.simplefilter("error", FutureWarning)
rank = int(sys.argv[1])
dist.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
mesh = init_device_mesh("cpu", (2,))
t = torch.tensor([[rank + 5]])
assert dtensor.all_gather(t, mesh, 0).tolist() == [[5], [6]]
assert dtensor.broadcast(t, mesh, 0).tolist() == [[5]]

placement = dtensor.StridedShard(0, split_factor=2)
assert (placement.dim, placement.split_factor) == (0, 2)
shard = distribute_tensor(torch.arange(8), mesh, [placement]).to_local()
assert shard.tolist() == [[0, 1, 4, 5], [2, 3, 6, 7]][rank]
dist.barrier()
os._exit(0)  # gloo's threads can abort the interpreter during its shutdown
"""


@pytest.mark.slow
@requires_distributed
def test_collectives_and_strided_shard_on_two_ranks(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda rank: run_python(RANK_SCRIPT, rank, tmp_path / "store"), range(2)))
