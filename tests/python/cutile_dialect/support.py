import numpy as np
from tilewright import cutile as ct
from tilewright._numpy_types import numpy_type


def run(function, *args, grid=(1,)):
    ct.launch(None, grid, ct.kernel(function), args)


def ramp(*shape, dtype=np.int32):
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


def small_integers(*shape, dtype=np.float32):
    """Sums and products of these are exact in any order."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def called(function, *arguments):
    """What a function gives when a kernel calls it: an array for each tile or number."""
    types = []

    def results(arguments):
        found = function(*arguments)
        return found if ct.static_eval(isinstance(found, tuple)) else (found,)

    def learn_types(arguments):
        found = results(arguments)
        described = tuple(
            (found[i].shape, found[i].dtype) for i in ct.static_iter(range(len(found)))
        )
        ct.static_eval(types.extend(described))

    def store_results(arguments, outputs):
        found = results(arguments)
        for i, output in ct.static_iter(enumerate(outputs)):
            ct.store(output, (0,) * output.ndim, found[i])

    ct.kernel(learn_types)._build((arguments,))
    outputs = tuple(np.zeros(shape, numpy_type(dtype._element)) for shape, dtype in types)
    run(store_results, arguments, outputs)
    return outputs[0] if len(outputs) == 1 else outputs


def computed(function, *arrays):
    """As `called`, with each array loaded as one tile."""
    shapes = tuple(array.shape for array in arrays)

    def on_tiles(*arrays):
        pairs = ct.static_eval(tuple(zip(arrays, shapes, strict=True)))
        return function(*tuple(ct.load(a, (0,) * a.ndim, s) for a, s in ct.static_iter(pairs)))

    return called(on_tiles, *arrays)


def assert_same(found, expected):
    """In dtype, shape and values. Tuples are compared item by item."""
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    for item, wanted in pairs:
        np.testing.assert_array_equal(item, wanted, strict=True)
