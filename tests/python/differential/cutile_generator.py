"""Random well-typed cuTile kernels, each with exactly one right answer.

Blocks never race, scatters never collide, float sums and products see only small integers,
approximate functions see only arguments where they are exact, and no NaN's bits are exposed.
"""

import random

from .cutile_steps.control_flow import ControlFlow
from .cutile_steps.elementwise import Elementwise
from .cutile_steps.indexed_access import IndexedAccess
from .cutile_steps.products import PRODUCTS, Products
from .cutile_steps.reductions import Reductions
from .cutile_steps.shapes import Shapes
from .cutile_steps.tiled_access import TiledAccess

MAX_DEPTH = 2


def random_kernel(seed, *, modelled=False):
    """A `modelled` kernel uses only what cutile_model has, and nothing that becomes an fma."""
    generator = Generator(random.Random(seed), modelled)
    generator.body(generator.rng.randint(4, 12))
    return generator.kernel(f"seed {seed}")


def random_large_product(seed):
    """Large enough for a gemm to cut it into blocks and keep panels, or for blocks to be sorted."""
    generator = Generator(random.Random(seed))
    rng = generator.rng
    extents = [rng.choice(choices) for choices in ([4, 16, 64], [8, 64, 128, 512], [16, 64, 256])]
    types = rng.choice([pair for pair in PRODUCTS if pair[1] != "float16"])
    if generator.chance(0.3):
        generator.tiled_product(*types)
    else:
        generator.product_loop(*types, extents, rng.randint(1, 5))
    return generator.kernel(f"large product {seed}")


class Generator(TiledAccess, IndexedAccess, Elementwise, Shapes, Reductions, Products, ControlFlow):
    """A method that writes statements is a step; `steps` says how often each is taken."""

    def steps(self):
        nesting = 1 if self.depth < MAX_DEPTH else 0
        unmodelled = 0 if self.modelled else 1
        return {
            self.atomic: unmodelled,
            self.directed_rounding: unmodelled,
            self.through_a_byte: unmodelled,
            self.atomic_sum: 1,
            self.histogram: 0.7,
            self.load: 5,
            self.gather: 4,
            self.store: 3,
            self.scatter: 2,
            self.alias: 1,
            self.update_in_place: 2,
            self.derive_array: 1,
            self.create: 1,
            self.query: 1,
            self.unary: 3,
            self.binary: 10,
            self.compare: 2,
            self.where: 2,
            self.fill_masked: 3,
            self.cast: 3,
            self.bitcast: 1,
            self.exact_exponential: 1,
            self.reshape: 2,
            self.permute: 3,
            self.broadcast: 2,
            self.cut_or_join: 2,
            self.scan: 0.5,
            self.reduce: 4,
            self.normalise_rows: 1,
            self.product: 1.5,
            self.contraction: 1.5 * nesting,
            self.if_: 2 * nesting,
            self.for_: 2 * nesting,
            self.while_: nesting,
            self.call: nesting,
        }

    def take_steps(self, count):
        for _ in range(count):
            steps = self.steps()
            self.rng.choices(list(steps), list(steps.values()))[0]()
