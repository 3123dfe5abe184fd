import json

import numpy as np
import pytest
import tilewright
import tilewright.cutile as ct
from terminal import line_of
from tilewright import pypto

ZERO = ct.PaddingMode.ZERO


@ct.kernel
def product(a, b, out):
    total = ct.zeros((32, 32), ct.float32)
    for k in range(ct.cdiv(a.shape[1], 16)):
        left = ct.load(a, (ct.bid(0), k), (32, 16), padding_mode=ZERO)
        total += left @ ct.load(b, (k, ct.bid(1)), (16, 32), padding_mode=ZERO)
    ct.store(out, (ct.bid(0), ct.bid(1)), total)


@ct.kernel
def shuffled(x, out, steps):
    for step in range(steps):
        index = (ct.bid(0) * steps + step) * 256 + ct.arange(256, dtype=ct.int32)
        ct.scatter(out, index, ct.gather(x, index ^ 5) + 1)


@pypto.frontend.jit
def sweeps(x, out):
    for row in pypto.loop(x.shape[0], name='the "rows"'):
        out[row : row + 1, :] = pypto.exp(x[row : row + 1, :])
    for row in pypto.loop(1, x.shape[0]):
        out[row : row + 1, :] = out[row - 1 : row, :] + out[row : row + 1, :]


def test_counts_are_those_of_the_algorithm():
    a, b, out = np.ones((70, 100), "f"), np.ones((100, 50), "f"), np.zeros((70, 50), "f")
    ct.launch(None, (3, 2), product, (a, b, out))
    with tilewright.profile() as profile:
        for _ in range(3):
            ct.launch(None, (3, 2), product, (a, b, out))
    ct.launch(None, (3, 2), product, (a, b, out))
    [kernel] = profile.kernels.values()
    assert (kernel.name, kernel.calls) == ("product", 3)
    assert kernel.operations == 3 * 2 * 70 * 100 * 50
    assert kernel.bytes == 3 * (a.nbytes + b.nbytes + out.nbytes)
    assert not [remark for remark in kernel.remarks if remark.file]
    assert (out == 100).all()

    with tilewright.profile() as later:
        ct.launch(None, (1, 1), product, (a, b, out))
    assert later.kernels["product"].operations == 2 * 32 * 100 * 32
    assert later.kernels["product"].compile_seconds == 0 < kernel.compile_seconds


def test_scattered_gather_and_too_few_blocks():
    x, out = np.ones(2**20, "f"), np.zeros(2**20, "f")
    with tilewright.profile() as profile:
        ct.launch(None, (1,), shuffled, (x, out, 4096))
    kernel = profile.kernels["shuffled"]
    assert (kernel.operations, kernel.bytes) == (out.size, 2 * out.nbytes)
    gather, blocks = kernel.remarks
    assert "gather is not contiguous in x" in gather.text
    assert gather.line == line_of(__file__, "index ^ 5")
    assert "too few blocks: 1 " in blocks.text
    assert all(part in str(profile) for part in ["GFLOP/s", "This machine reaches", "index ^ 5"])


@ct.kernel
def product_in_a_while(x, n):
    total, k = ct.zeros((16, 16), ct.float32), 0
    while k * k < n:
        tile = ct.load(x, (0, k), (16, 16))
        total, k = ct.mma(tile, tile, total), k + 1
    ct.store(x, (0, 0), total)


@ct.kernel
def custom_scan(x, n):
    ct.store(x, (0, 0), ct.scan(ct.load(x, (0, 0), (1, 64)), 1, lambda a, b: a + b, 0.0))


@ct.kernel
def old_values(x, n):
    columns = ct.arange(64, dtype=ct.int32)
    ct.scatter(x, (1, columns), ct.atomic_add(x, (0, columns), 1.0))


@ct.kernel
def step_as_argument(x, n):
    offsets = ct.arange(64, dtype=ct.int32) * n + ct.arange(2, dtype=ct.int32)[:, None]
    ct.store(x, (1, 0), ct.gather(x, (0, offsets)))


@ct.kernel
def flat_index(x, n):
    index = ct.arange(64, dtype=ct.int32)
    ct.store(x, (1, 0), ct.gather(x, (index // n, index % n))[None, :])


@ct.kernel
def four_columns(x, n):
    ct.store(x, (0, 0), ct.load(x, (0, 0), (16, 4)) + 1)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (product_in_a_while, "does not count up to a fixed end"),
        (custom_scan, "custom combiner"),
        (old_values, "old values are used"),
        (step_as_argument, "only the run knows the step in x"),
        (flat_index, "divisor of a flat index"),
        (four_columns, "goes through a copy"),
    ],
)
def test_slow_paths_are_named(kernel, cause):
    with tilewright.profile() as profile:
        ct.launch(None, (1,), kernel, (np.ones((16, 64), "f"), 2))
    [result] = profile.kernels.values()
    assert any(cause in remark.text for remark in result.remarks), result.remarks


def test_serial_loop_and_trace(tmp_path):
    x, out = np.zeros((2, 64, 4096), "f")
    with tilewright.profile() as profile:
        sweeps(x, out)
    [serial] = [remark for remark in profile.kernels["sweeps"].remarks if remark.file]
    assert "another writes in out" in serial.text
    assert serial.line == line_of(__file__, "loop(1, x.shape[0])")
    assert out[-1, 0] == 64

    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    stints = [event["args"]["blocks"].split() for event in events if event["name"] == 'the "rows"']
    covered = sorted(i for first, _, last, *_ in stints for i in range(int(first), int(last) + 1))
    assert covered == list(range(64))
    assert {e["tid"] for e in events if e["ph"] == "M"} == {
        e["tid"] for e in events if e["ph"] == "X"
    }


def test_profiles_do_not_nest():
    with (
        tilewright.profile(),
        pytest.raises(RuntimeError, match="inside another"),
        tilewright.profile(),
    ):
        pass


def test_command_on_a_built_operator_that_then_fails(project, request):
    examples = request.config.rootpath / "examples"
    source = """
        import numpy as np, tilewright
        from tik_add import add_operator

        add_operator(8192, ".")
        tilewright.load("add.json")(*np.ones((3, 8192), "f"))
        raise SystemExit(5)
    """
    project.write("script.py", source)
    words = "-m", "tilewright", "profile", "--trace", "t.json", "script.py"
    done = project.python(*words, PYTHONPATH=str(examples))
    assert done.returncode == 5
    assert done.stderr.splitlines()[1].split()[:2] == ["add", "1"]
    assert "add" in [
        e["name"] for e in json.loads((project.directory / "t.json").read_text())["traceEvents"]
    ]
