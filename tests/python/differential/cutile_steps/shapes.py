"""Changes of shape."""

import math

from ..cutile_writer import tuple_of
from .choices import MAX_ELEMENTS, Choices


class Shapes(Choices):
    def reshape(self):
        x = self.some_tile()
        shape = [1] * self.rng.randint(1, 4)
        for _ in range(math.prod(x.shape).bit_length() - 1):
            shape[self.rng.choice([-1, self.rng.randrange(len(shape))])] *= 2
        self.define(f"ct.reshape({x}, {tuple(shape)})", x.dtype, shape, x.bound)

    def permute(self):
        x = self.some_tile(min_rank=2)
        axes = tuple(self.rng.sample(range(len(x.shape)), len(x.shape)))
        if len(axes) == 2:
            self.define(f"ct.transpose({x})", x.dtype, x.shape[::-1], x.bound)
        else:
            self.define(f"ct.permute({x}, {axes})", x.dtype, [x.shape[a] for a in axes], x.bound)

    def broadcast(self):
        x = self.some_tile()
        axis, extent = self.rng.randint(0, len(x.shape)), self.rng.choice(self.extents)
        extent = max(min(extent, MAX_ELEMENTS // math.prod(x.shape)), 1)
        if len(x.shape) < 4:
            shape = (*x.shape[:axis], extent, *x.shape[axis:])
            expression = f"ct.broadcast_to(ct.expand_dims({x}, {axis}), {shape})"
            self.define(expression, x.dtype, shape, x.bound)

    def cut_or_join(self):
        x = self.some_tile(min_rank=1)
        axis = self.rng.randrange(len(x.shape))

        def with_extent(extent):
            return (*x.shape[:axis], extent, *x.shape[axis + 1 :])

        if math.prod(x.shape) < MAX_ELEMENTS and (x.shape[axis] == 1 or self.chance(0.3)):
            joined = f"ct.cat(({x}, {self.tile_of(x.dtype, x.shape)}), {axis})"
            self.define(joined, x.dtype, with_extent(2 * x.shape[axis]))
            return
        parts = min(x.shape[axis], self.rng.choice([1, 2, 4]))
        shape = with_extent(x.shape[axis] // parts)
        position = self.rng.choice([parts - 1, f"{self.some_integer()} % {parts}"])
        index = tuple_of(position if a == axis else 0 for a in range(len(shape)))
        if self.chance(0.5):
            self.define(f"ct.extract({x}, {index}, {shape})", x.dtype, shape, x.bound)
        else:
            part = self.tile_of(x.dtype, shape)
            self.define(f"ct.insert({x}, {index}, {part})", x.dtype, x.shape)
