"""Arrays from libraries other than NumPy are used where they lie."""

import numpy as np
import pytest
import tilewright.cutile as ct


@ct.kernel
def square(x, out):
    tile = ct.load(x, (0, 0), (4, 4))
    ct.store(out, (0, 0), tile * tile)


class OnlyDLPack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_any_dlpack_producer(target):
    x, out = np.arange(24.0).reshape(4, 6)[::-1, ::2], np.zeros((3, 4)).T
    ct.launch(None, (1,), ct.kernel(square.__wrapped__), (OnlyDLPack(x), OnlyDLPack(out)))
    np.testing.assert_array_equal(out, x * x)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_strided_tensors_that_require_grad(dtype):
    torch = pytest.importorskip("torch")
    x = torch.arange(12, dtype=getattr(torch, dtype)).reshape(3, 4).requires_grad_()
    out = torch.nn.Parameter(torch.zeros(4, 3, dtype=x.dtype))
    ct.launch(None, (1,), square, (x.T, out))
    assert torch.equal(out, (x * x).T)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_read_only_array_may_be_read_but_not_written(wrap):
    frozen, out = np.full((2, 2), 3.0), np.zeros((2, 2))
    frozen.flags.writeable = False
    ct.launch(None, (1,), square, (wrap(frozen), out))
    with pytest.raises(Exception, match="read-only"):
        ct.launch(None, (1,), square, (out, wrap(frozen)))
    assert (out == 9).all()
    assert (frozen == 3).all()
