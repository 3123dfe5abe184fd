import threading

import numpy as np
import pytest
from tilewright import pypto

from .support import count, integers, lowered, normal

CUBE = [[16, 32], [8, 64, 128], [16, 48], True]
DEFAULT = ([96, 192], [256, 256, 256], [64, 256], False)


@pytest.fixture(autouse=True)
def own_scope():
    with pypto.options():
        yield


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def test_getters_give_defaults_and_then_what_was_set():
    assert (pypto.get_cube_tile_shapes(), pypto.get_vec_tile_shapes()) == (DEFAULT, [8, 1024])
    pypto.set_cube_tile_shapes([1, 2], [3, 4], [5, 6], True)
    pypto.set_vec_tile_shapes(7, 8, 9)
    assert pypto.get_cube_tile_shapes() == ([1, 2], [3, 4, 4], [5, 6], True)
    assert pypto.get_vec_tile_shapes() == [7, 8, 9]


@pytest.mark.parametrize(
    ("m", "k", "n", "rule"),
    [
        ([1], [1, 1], [1, 1], "m must have 2 entries"),
        ([1, 1], [1] * 4, [1, 1], "k must have 2 or 3 entries"),
        ([1, 1], [1, 1], 16, "n must have 2 entries"),
        ([1, 0], [1, 1], [1, 1], "from 1 to 2"),
        ([1, 1], [1.5, 1], [1, 1], "must hold integers"),
    ],
)
def test_bad_cube_tiles_are_refused(m, k, n, rule):
    with pytest.raises(ValueError, match=rule):
        pypto.set_cube_tile_shapes(m, k, n)
    assert pypto.get_cube_tile_shapes() == DEFAULT


def test_a_cube_tile_can_be_changed_and_used():
    tile = pypto.config.CubeTile([1, 2], [3, 4], [5, 6]).impl()
    tile.m, tile.enableSplitK = [7, 8], True
    assert tile.valid() and "[7, 8]" in tile.ToString()
    pypto.set_options(cube_tile_shapes=tile)
    assert pypto.get_cube_tile_shapes() == ([7, 8], [3, 4, 4], [5, 6], True)
    tile.n = [0, 0]
    assert not tile.valid()


def test_scopes_nest_inherit_and_restore_on_exceptions():
    with pypto.options("outer", cube_tile_shapes=CUBE):
        with pytest.raises(KeyError), pypto.options(vec_tile_shapes=[2, 3]):
            assert pypto.get_cube_tile_shapes() == tuple(CUBE)
            pypto.set_cube_tile_shapes([1, 1], [1, 1], [1, 1])
            raise KeyError
        assert (pypto.get_cube_tile_shapes(), pypto.get_vec_tile_shapes()) == (
            tuple(CUBE),
            [8, 1024],
        )
    assert pypto.get_cube_tile_shapes() == DEFAULT


def test_scopes_do_not_leak_between_threads():
    in_thread(lambda: pypto.set_cube_tile_shapes(*CUBE))
    assert pypto.get_cube_tile_shapes() == DEFAULT
    with pypto.options(cube_tile_shapes=CUBE):
        assert in_thread(pypto.get_cube_tile_shapes) == DEFAULT


def test_set_options_outside_any_scope_reaches_every_thread(monkeypatch):
    monkeypatch.setattr(pypto.config, "_global_changes", {})
    in_thread(lambda: pypto.set_options(vec_tile_shapes=[5]))
    assert pypto.get_vec_tile_shapes() == [5]


def test_settings_do_not_leak_out_of_a_kernel_and_are_part_of_its_key():
    seen = []

    @pypto.jit
    def kernel(x):
        seen.append(pypto.get_vec_tile_shapes())
        pypto.set_vec_tile_shapes(3)
        pypto.set_options(cube_tile_shapes=CUBE)
        x[:] = x + 1

    x = np.zeros(8, np.float32)
    for sizes in [4], [2], [4]:
        with pypto.options(vec_tile_shapes=sizes):
            kernel(x)
            assert (pypto.get_vec_tile_shapes(), pypto.get_cube_tile_shapes()) == (sizes, DEFAULT)
    assert seen == [[4], [2]]
    assert (x == 3).all()


def test_options_decorate_a_kernel_from_either_side_and_its_helpers():
    @pypto.options(vec_tile_shapes=[5])
    def helper(x):
        return x + pypto.get_vec_tile_shapes()[0]

    def body(x):
        return helper(x) * pypto.get_vec_tile_shapes()[0]

    scope = pypto.options(vec_tile_shapes=[2])
    for kernel in scope(pypto.jit(body)), pypto.jit(scope(body)):
        assert (kernel(np.zeros(3, np.float32)) == 10).all()


def test_each_op_takes_the_vector_tile_where_it_stands():
    @pypto.jit
    def kernel(x, out):
        pypto.set_vec_tile_shapes(3, 24)
        doubled = x * 2
        pypto.set_vec_tile_shapes(5, 40)
        out[:] = doubled + pypto.sum(x, 1, True)

    x, out = integers(2, 50, 100)
    text = lowered(kernel, x, out)
    assert "tile<3x24xf32>" in text and "tile<5x40xf32>" in text
    kernel(x, out)
    np.testing.assert_array_equal(out, 2 * x + x.sum(1, keepdims=True))


@pypto.jit
def product(a, b, out):
    out[:] = pypto.matmul(a, b, out.dtype)


def test_cube_tiles_set_the_parallel_units_and_the_inner_blocks():
    pypto.set_cube_tile_shapes([4, 24], [8, 40], [16, 56])
    text = lowered(product, normal(100, 90), normal(90, 130), normal(100, 130), after="bufferize")
    assert "array<24x56xf32>" in text and "tiling=(4, 24, 8, 40, 16, 56)" in text
    assert count(text, "parallel") == count(text, "gemm") == 1


def test_split_k_shares_out_one_tile_and_gives_the_same_bits_each_time():
    a, b, out = normal(8, 20001), normal(20001, 8), normal(8, 8)
    pypto.set_cube_tile_shapes([8, 8], [64, 64], [8, 8])
    assert count(lowered(product, a, b, out), "parallel") == 0
    pypto.set_cube_tile_shapes([8, 8], [64, 64], [8, 8], enable_split_k=True)
    assert count(lowered(product, a, b, out), "parallel") == 1
    results = set()
    for _ in range(20):
        product(a, b, out)
        results.add(out.tobytes())
    assert len(results) == 1
    np.testing.assert_allclose(out, a.astype(float) @ b, atol=2e-3)


def test_a_chain_of_ops_keeps_no_intermediate_and_its_code_does_not_grow():
    @pypto.jit
    def softmax(x, out):
        weights = pypto.exp(x - pypto.amax(x, -1, True))
        out[:] = weights / pypto.sum(weights, -1, True)

    small, large = (np.empty((2, rows, 1024), np.float32) for rows in (64, 640))
    assert count(lowered(softmax, *small), "alloc") == 0
    lines = [lowered(softmax, *x, after="plan_scratch").count("\n") for x in (small, large)]
    assert lines[1] < 1.05 * lines[0]
