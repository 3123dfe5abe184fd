"""Launches that are recorded once, and replayed."""

import gc
import inspect
import signal
import threading
import weakref
from contextlib import nullcontext

import numpy as np
import pytest
import tilewright
from tilewright import _native, pypto, tik
from tilewright import cutile as ct
from tilewright.cutile.tune import exhaustive_search

SHARED = 1 << 18  # elements that are worth several threads


@ct.kernel
def affine(x, out, scale, offset, TILE: ct.Constant[int] = 256):
    ct.store(out, ct.bid(0), ct.load(x, ct.bid(0), TILE) * scale + offset)


@ct.kernel
def add_all(parts, out):
    total = ct.zeros((4,), ct.float32)
    for i in range(len(parts)):
        total += ct.load(parts[i], 0, 4)
    ct.store(out, 0, total)


@ct.kernel
def require_positive(x):
    ct.assert_(ct.load(x, 0, 4) > 0, "not positive")


@ct.kernel
def race(x):
    ct.store(x, 0, ct.full((4,), ct.bid(0), ct.float32))


def step(x, out, scale=1.0, offset=1.0):
    ct.launch(None, (ct.cdiv(len(x), 256),), affine, (x, out, scale, offset, 256))


def recorded(work, *arguments):
    graph = tilewright.Graph()
    with graph:
        work(*arguments)
    return graph


def floats(*values):
    return np.array(values, np.float32)


def test_recording_runs_nothing_and_a_replay_reads_the_arrays_afresh(target):
    kernel = affine.replace_hints()
    x, y = floats(1, 2), floats(0, 0)
    with tilewright.Graph() as graph:
        for scale, source in (2.0, x), (10.0, y):
            ct.launch(None, (1,), kernel, (source, y, scale, 1.0, 4))
    assert (len(graph), y.tolist()) == (2, [0, 0])
    graph.replay()
    assert y.tolist() == [31, 51]
    x[:] = 0, -1
    graph.replay()
    assert y.tolist() == [11, -9]


def test_each_shared_launch_sees_all_of_the_one_before():
    x, y = np.zeros((2, SHARED), np.float32)
    with tilewright.Graph() as graph:
        for _ in range(20):
            step(x[::-1], y)  # each thread reads what another wrote
            step(y[:4], y[:4], 1.0, 0.0)
            step(y, x)
    before = _native.shared_loop_count()
    graph.replay()
    graph.replay()
    assert (x == 80).all()
    assert _native.shared_loop_count() == before + 80


def test_an_empty_graph_does_nothing():
    graph = recorded(lambda: None)
    graph.replay()
    assert len(graph) == 0


def test_lists_are_copied_and_arrays_and_kernels_kept_alive():
    parts, out = [np.full(4, i, np.float32) for i in range(1, 40)], np.zeros(4, np.float32)
    first = weakref.ref(parts[0])
    graph = recorded(ct.launch, None, (1,), add_all.replace_hints(), (parts, out))
    parts.clear()
    gc.collect()
    graph.replay()
    assert out.tolist() == [780] * 4
    assert first() is not None
    del graph
    assert first() is None


def test_a_cycle_through_an_array_is_collected():
    class Owner(np.ndarray):
        pass

    x = floats(1).view(Owner)
    x.graph = recorded(step, x, x)
    x.graph.replay()
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("taken", [lambda x: x, lambda x: x[2:][:2]], ids=["whole", "view"])
def test_a_resized_numpy_array_is_refused(taken):
    x, out = np.ones(4, np.float32), np.zeros(4, np.float32)
    graph = recorded(step, taken(x), out)
    x.resize(1 << 20, refcheck=False)
    with pytest.raises(RuntimeError, match="that affine took as x has been resized or moved"):
        graph.replay()
    assert not out.any()


def test_an_output_that_has_become_read_only_is_refused():
    x, out = floats(1), floats(0)
    graph = recorded(step, x, out)
    x.flags.writeable = False
    graph.replay()
    out.flags.writeable = False
    with pytest.raises(RuntimeError, match="took as out has been made read-only"):
        graph.replay()


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.resize_(1 << 20),
        lambda x: x.untyped_storage().resize_(0),
        lambda x: x.set_(x.clone()),
        lambda x: x.share_memory_(),
    ],
    ids=["resized", "freed", "replaced", "shared"],
)
def test_a_tensor_whose_storage_has_moved_is_refused(change):
    torch = pytest.importorskip("torch")
    x = torch.ones(4)
    graph = recorded(ct.launch, None, (1,), add_all, ([torch.ones(4), x], torch.zeros(4)))
    graph.replay()
    change(x)
    with pytest.raises(RuntimeError, match="that add_all took as parts has been resized or moved"):
        graph.replay()


def test_a_numpy_view_of_a_tensor_that_has_moved_is_refused():
    tensor = pytest.importorskip("torch").ones(4)
    graph = recorded(step, tensor.numpy()[1:], floats(0))
    tensor.share_memory_()
    with pytest.raises(RuntimeError, match="has been resized or moved"):
        graph.replay()


def test_a_replay_and_not_the_recording_tells_autograd_of_writes():
    torch = pytest.importorskip("torch")
    x, y, z = (torch.ones(4) for _ in range(3))
    graph = recorded(lambda: (step(y, z), step(x, y)))
    assert [each._version for each in (x, y, z)] == [0, 0, 0]
    graph.replay()
    assert [each._version for each in (x, y, z)] == [0, 1, 1]


@pytest.mark.parametrize(("tool", "size"), [(nullcontext, SHARED), (tilewright.check, 4)])
def test_a_failed_assertion_stops_the_replay_and_names_its_line(tool, size):
    x, after = np.full(size, -3, np.float32), floats(0)
    with tool():
        with tilewright.Graph() as graph:
            step(x, x)
            step(x, x)
            ct.launch(None, (1,), require_positive, (x,))
            step(after, after)
        with pytest.raises(ct.TileError, match="not positive") as replayed:
            graph.replay()
        with pytest.raises(ct.TileError) as launched:
            ct.launch(None, (1,), require_positive, (x,))
        assert repr(replayed.value) == repr(launched.value)
        assert f"line {inspect.getsourcelines(require_positive)[1] + 2}" in str(replayed.value)
        assert (x[0], after[0]) == (-1, 0)
        graph.replay()
        assert (x[0], after[0]) == (1, 1)


def test_ctrl_c_is_heard_between_launches_that_are_each_too_short_to_listen():
    x = np.zeros(1 << 22, np.float32)
    graph = recorded(lambda: [step(x, x) for _ in range(20000)])
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            graph.replay()
    finally:
        signal.signal(signal.SIGALRM, usual)
    assert x[0] < 20000


def test_an_exception_leaves_no_half_of_a_graph():
    x, graph = floats(0), tilewright.Graph()
    with pytest.raises(ZeroDivisionError), graph:
        step(x, x)
        step(x, x, 1 / len(()))
    with pytest.raises(RuntimeError, match="has not been recorded"):
        graph.replay()
    step(x, x)
    assert (len(graph), x[0]) == (0, 1)
    with graph:
        step(x, x, 5.0, 0.0)
    graph.replay()
    assert x[0] == 5


def test_recordings_neither_nest_nor_repeat():
    x = floats(0)
    with tilewright.Graph() as graph:
        for inner in graph, tilewright.Graph():
            with pytest.raises(RuntimeError, match="do not nest"), inner:
                pass
        with pytest.raises(RuntimeError, match="still being recorded"):
            graph.replay()
        step(x, x)
    with pytest.raises(RuntimeError, match="has been recorded already"), graph:
        pass
    assert (len(graph), x[0]) == (1, 0)


def test_a_replay_inside_a_recording_is_recorded():
    x = floats(0)
    inner = recorded(step, x, x, 2.0)
    outer = recorded(lambda: (inner.replay(), step(x, x), inner.replay()))
    assert (len(outer), x[0]) == (3, 0)
    outer.replay()
    assert x[0] == 5


def test_other_threads_launch_record_and_replay_meanwhile():
    def work(x):
        step(x, x)
        graph = recorded(lambda: [step(x, x) for _ in range(10)])
        for _ in range(10):
            graph.replay()

    arrays = np.zeros((3, SHARED), np.float32)
    with tilewright.Graph() as graph:
        threads = [threading.Thread(target=work, args=(x,)) for x in arrays]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(graph) == 0
    assert (arrays == 101).all()


def test_an_output_that_overlaps_itself_is_interpreted_as_in_a_launch():
    x = np.arange(SHARED, dtype=np.float32)
    launched, replayed = (np.lib.stride_tricks.as_strided(floats(0), x.shape, (0,)) for _ in "ab")
    step(x, launched)
    before = _native.shared_loop_count()
    recorded(step, x, replayed).replay()
    assert (replayed[0], _native.shared_loop_count()) == (launched[0], before)


def test_a_launch_on_a_gpu_is_refused():
    class OnGpu:
        def __init__(self):
            self.__cuda_array_interface__ = {"shape": (4,), "typestr": "<f4", "data": (256, False)}

    with pytest.raises(ct.TileError, match="these are on a GPU"):
        recorded(ct.launch, None, (1,), race, (OnGpu(),))


def test_a_launch_that_compiling_makes_runs_at_once():
    def three():
        x = floats(2)
        step(x, x)
        return float(x[0])

    @ct.kernel
    def fill(out):
        ct.store(out, 0, ct.full((1,), ct.static_eval(three()), ct.float32))

    out = floats(0)
    step(floats(0), floats(0))
    graph = recorded(ct.launch, None, (1,), fill, (out,))
    graph.replay()
    assert (len(graph), out[0]) == (1, 3)


def test_pypto_results_are_made_once_and_filled_by_each_replay():
    @pypto.jit
    def head(x, count):
        return pypto.view(x, [4], [0], valid_shape=[count[0]]) + 1

    x, count = floats(1, 2, 3, 4), np.array([3], np.int32)
    with tilewright.Graph() as graph:
        result = head(x, count)
    graph.replay()
    assert (len(graph), result.tolist()) == (1, [2, 3, 4, 0])
    count[0] = 1
    graph.replay()
    assert result.tolist() == head(x, count).tolist() == [2, 0, 0, 0]


def test_pypto_fails_in_its_own_terms():
    @pypto.jit
    def add(x: pypto.Tensor([-1]), y: pypto.Tensor([-1])):
        x[:] = x + y

    arguments = floats(1, 2), floats(1, 2, 3)
    with pytest.raises(pypto.RunError) as launched:
        add(*arguments)
    with pytest.raises(pypto.RunError) as replayed:
        recorded(add, *arguments).replay()
    assert str(replayed.value) == str(launched.value)
    assert replayed.value.__notes__ == launched.value.__notes__


def test_a_number_that_pypto_would_leave_in_a_list_is_refused():
    @pypto.jit
    def note(x, notes):
        notes.append(x[0])

    with pytest.raises(pypto.ProgramError, match="leaves a number in its caller's list"):
        recorded(note, np.ones(4, np.int32), [])


def test_tik_workspace_starts_at_zero_in_each_replay(tmp_path):
    t = tik.Tik()
    x, out = (t.Tensor("float32", (8,), tik.scope_gm, name) for name in ("x", "out"))
    work = t.Tensor("float32", (8,), tik.scope_gm, "work", is_workspace=True)
    a, b = (t.Tensor("float32", (8,), tik.scope_ubuf, name) for name in "ab")
    t.data_move(a, x, 0, 1, 1, 0, 0)
    t.data_move(b, work, 0, 1, 1, 0, 0)
    t.vec_add(8, a, a, b, 1, 8, 8, 8)
    t.data_move(work, a, 0, 1, 1, 0, 0)
    t.data_move(out, a, 0, 1, 1, 0, 0)
    ones, found = np.ones(8, np.float32), np.zeros(8, np.float32)
    with tilewright.Graph() as graph:
        t.BuildCCE("copy", [x], [out], tmp_path)
        tilewright.load(tmp_path / "copy.json")(ones, found)
        with pytest.raises(RuntimeError, match="start_debug cannot give outputs"):
            t.tikdb.start_debug({"x": ones})
    assert (len(graph), found.any()) == (1, False)
    graph.replay()
    graph.replay()
    assert found.tolist() == [1] * 8


def test_tuning_is_refused_and_a_tuned_kernel_is_recorded():
    x, out = np.ones((2, 64), np.float32)

    def tune():
        space = {"TILE": [64, 128]}
        return tilewright.autotune(affine, (x, out, 2.0, 0.0), space, grid=(1,), again=True)

    with tilewright.Graph() as graph:
        with pytest.raises(RuntimeError, match="while a graph is being recorded"):
            tune()
        with pytest.raises(RuntimeError, match="tune the kernel beforehand"):
            exhaustive_search([64], None, lambda n: (1,), affine, lambda n: (x, out, 2.0, 0.0, n))
    assert len(graph) == 0
    graph = recorded(tune(), x, out, 2.0, 0.0)
    x[:] = 4
    graph.replay()
    assert (len(graph), out[0]) == (1, 8)


def test_the_checker_and_the_debugger_follow_replays():
    x, stops = np.zeros(4, np.float32), []
    with tilewright.check() as findings:
        checked = recorded(ct.launch, None, (2,), race, (x,))
        assert not findings
        checked.replay()
    assert [finding.kind for finding in findings] == ["race"]
    with tilewright.debug(stops.append):
        graph = recorded(step, x, x)
        assert not stops
        graph.replay()
        with pytest.raises(RuntimeError, match="the debugger cannot follow"):
            checked.replay()
    assert len(stops) == 1
    usual = recorded(step, x, x)
    with tilewright.check(), pytest.raises(RuntimeError, match="the checker cannot follow"):
        usual.replay()


def test_a_profile_counts_the_replays_inside_it_wherever_they_were_recorded():
    x = np.zeros(SHARED, np.float32)
    outside = recorded(step, x, x)
    with tilewright.profile():
        inside = recorded(lambda: (step(x, x), step(x, x)))
    inside.replay()
    with tilewright.profile() as profile:
        outside.replay()
        inside.replay()
    assert (profile.kernels["affine"].calls, x[-1]) == (3, 5)


@pytest.mark.parametrize("prelude", ["", "import torch"], ids=["pool", "openmp"])
def test_a_forked_child_launches_and_replays(project, prelude):
    if prelude:
        pytest.importorskip("torch")
    done = project.run_source(f"""
        {prelude}
        import os
        import numpy as np
        import cuda.tile as ct
        import tilewright

        @ct.kernel
        def increment(x):
            ct.store(x, ct.bid(0), ct.load(x, ct.bid(0), 256) + 1)

        x = np.zeros({SHARED}, np.float32)
        with tilewright.Graph() as graph:
            for _ in range(10):
                ct.launch(None, (len(x) // 256,), increment, (x,))
        graph.replay()
        with tilewright.Graph():
            if os.fork() == 0:
                graph.replay()
                ct.launch(None, (len(x) // 256,), increment, (x,))
                print(x.min(), x.max(), flush=True)
                os._exit(0)
            os.wait()
        graph.replay()
        print(x.min(), x.max())
    """)
    assert done.stdout == "21.0 21.0\n20.0 20.0\n", done.stderr
