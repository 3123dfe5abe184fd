"""Branches, loops and calls."""

from .choices import Choices


class ControlFlow(Choices):
    def body(self, step_count, carried=(), ending=None):
        """Take steps, update the carried tiles, and store whatever would otherwise be dead."""
        first = len(self.tiles)
        self.take_steps(step_count)
        self.update(carried)
        for tile in self.unused(self.tiles[first:]):
            self.output(tile)
        if ending:
            self.line(ending)

    def carry(self):
        """New variables for a branch or a loop to reassign."""
        tiles = [self.some_tile() for _ in range(self.rng.randint(1, 2))]
        if self.chance(0.4):
            tiles.append(self.tile_of(tiles[0].dtype, tiles[0].shape))
        return [self.define(tile, tile.dtype, tile.shape) for tile in tiles]

    def update(self, carried):
        """Assign some of the carried tiles at once, often from each other."""
        targets = [tile for tile in carried if self.chance(0.85)]
        values = [self.next_value(tile, carried) for tile in targets]
        if targets:
            self.line(f"{', '.join(map(str, targets))} = {', '.join(map(str, values))}")

    def next_value(self, tile, carried):
        peer = self.rng.choice(
            [t for t in carried if (t.dtype, t.shape) == (tile.dtype, tile.shape)]
        )
        if peer != tile and self.chance(0.5):
            return peer
        if len(tile.shape) == 2 and self.chance(0.25):
            peer = f"ct.reshape(ct.transpose({peer}), {tile.shape})"
        other = self.tile_of(tile.dtype, tile.shape)
        operator = "^" if tile.dtype == "bool_" else self.rng.choice("+-")
        return other if self.chance(0.3) else f"{peer} {operator} {other}"

    def keep(self, carried):
        for tile in carried:
            self.output(tile)

    def if_(self):
        carried = self.carry()
        headers = [f"if {self.condition()}:", f"elif {self.condition()}:", "else:"]
        for header in [headers[0], *(header for header in headers[1:] if self.chance(0.4))]:
            with self.block(header):
                self.body(self.rng.randint(0, 3), carried)
        self.keep(carried)

    def loop_body(self, carried):
        if self.chance(0.4):
            self.body(self.rng.randint(0, 1), carried)
            with self.block(f"if {self.condition()}:"):
                self.body(0, carried, self.rng.choice(["break", "continue"]))
        self.body(self.rng.randint(0, 3), carried)

    def for_(self):
        carried = self.carry()
        stop = self.rng.choice([1, 2, 3, 3, f"{self.some_integer()} % 4"])
        steps = self.rng.choice([stop, stop, f"-1, {stop}", f"{self.some_integer()} % 3, 6, 2"])
        counter = self.fresh("int32", ())
        with self.block(f"for {counter} in range({steps}):"):
            self.loop_body(carried)
        self.tiles.remove(counter)
        self.keep(carried)

    def while_(self):
        carried = self.carry()
        counter = self.define(f"{self.some_integer()} % 3", "int32", ())
        endless = self.chance(0.3)
        with self.block("while True:" if endless else f"while {counter} < 3:"):
            self.line(f"{counter} += 1")
            if endless:
                with self.block(f"if {counter} > 3:"):
                    self.line("break")
            self.loop_body(carried)
        self.keep(carried)

    def call(self):
        like = self.some_tile()
        with self.helper(like.dtype, like.shape):
            result = self.define(like, like.dtype, like.shape)
            if self.chance(0.4):
                with self.block(f"if {self.condition()}:"):
                    self.body(self.rng.randint(0, 1), [result], f"return {result}")
            self.body(self.rng.randint(1, 3), [result], f"return {result}")
