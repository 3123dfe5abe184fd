"""Rolls up the statements that a Python loop unrolled, before any IR is built for them.

Statements that differ only in their numbers share one copy of their code. A run of them becomes a
loop over a table, with a row for each statement: which copy, and then its numbers.

The `reroll` pass would come too late: lowering a statement takes longer than recording it, and
turns its numbers into the shapes of tiles, which no loop can vary.
"""

import itertools
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from tilewright._frontend import elements, ops
from tilewright._frontend.builder import Value
from tilewright._frontend.elements import INDEX
from tilewright.tik._expr import Expr, Int, Variable, converted
from tilewright.tik._program import (
    CONTROL,
    REGISTER,
    Assign,
    Body,
    Branch,
    Buffer,
    Instruction,
    Loop,
    Place,
    Site,
    Statement,
    discarding,
    filled_by,
    places_in,
    rewrite,
    walk,
    with_bodies,
)
from tilewright.tik._recorder import read

# In statements: what compiles quickly enough as it is, and what is worth giving up the knowledge
# that two tensors do not overlap.
_SHORT = 96
_LONG = 256
_LINE = 64  # bytes, which are the unit of a start in a pool


class _Pattern(NamedTuple):
    shape: Hashable  # all but the buffers and the numbers
    buffers: tuple[Buffer, ...]
    numbers: list[int]  # their bits


class Patterns:
    """Takes statements apart. An instruction's arguments are walked once, however often asked."""

    def __init__(self) -> None:
        self._shapes: dict[Hashable, int] = {}
        # By id. Each entry keeps its arguments alive.
        self._known: dict[int, tuple[object, _Pattern]] = {}

    def of(self, statement: Statement) -> _Pattern:
        if not isinstance(statement, Instruction):
            return self._taken_apart(statement)
        site, form, arguments = statement
        if id(arguments) not in self._known:
            self._known[id(arguments)] = arguments, self._taken_apart(arguments)
        shape, buffers, numbers = self._known[id(arguments)][1]
        return _Pattern((site if site and site.is_shared else None, form, shape), buffers, numbers)

    def _taken_apart(self, tree: Any) -> _Pattern:
        tokens: list[object] = []
        buffers, numbers = [], []
        for node in walk(tree):
            kind = type(node)
            if kind is int or kind is float:
                tokens.append(kind)
                numbers.append(node if kind is int else elements.encode("f64", node))
            elif kind is Buffer:
                tokens.append(kind)
                buffers.append(node)
            elif isinstance(node, (tuple, list)):
                tokens.append((kind, len(node)))
            elif not isinstance(node, Expr):
                tokens.append(None if kind is Site and not node.is_shared else node)
            elif isinstance(node, Variable):
                depth = node._depth
                tokens.append(("argument", id(node)) if depth is None else ("loop", depth))
            else:
                tokens.append((node._op, node._element, len(node._operands)))
        shape = self._shapes.setdefault(tuple(tokens), len(self._shapes))
        return _Pattern(shape, tuple(buffers), numbers)


class _Pools:
    """Puts tensors and Scalars side by side, so that which one a statement uses is just a number.

    Those inside an outermost loop have a pool of their own, which each iteration makes afresh.
    """

    def __init__(self) -> None:
        self._outer, self._inner = (Buffer("pool", REGISTER, INDEX, (), 2) for _ in range(2))
        self.owners: dict[Buffer, Buffer] = {}
        self.parts: dict[Buffer, tuple[int, int]] = {}

    def declared(self, root: Body) -> Body:
        """With the pools in place of their buffers. Places still name those, until `applied`."""
        return self._body(root, self._outer, 0, [self._outer])

    def _body(self, body: Body, pool: Buffer, top: int, kept: list[Buffer]) -> Body:
        for buffer in body.buffers:
            if buffer.scope == CONTROL:
                kept.append(buffer)
            else:
                self.owners[buffer], self.parts[buffer] = pool, (top // _LINE, buffer.room_bytes)
                top += -(-buffer.room_bytes // _LINE) * _LINE
        pool.room = max(pool.room, top // 8)

        def visited(statement: Statement) -> Statement:
            if isinstance(statement, Loop) and pool is self._outer:
                inner = self._body(statement.body, self._inner, 0, [self._inner])
                return statement._replace(body=inner)
            return with_bodies(statement, lambda inner: self._body(inner, pool, top, []))

        return Body(kept, list(map(visited, body.statements)))

    def applied(self, tree: Any, number: Callable[[Any], Any] = lambda _: None) -> Any:
        """`number` may replace each start and length."""

        def replacement(node: Any) -> Any:
            if not isinstance(node, Place) or node.buffer not in self.parts:
                return None
            start, length = rewrite(self.parts[node.buffer], number)
            offset = rewrite(node.offset, replacement)
            return Place(
                self.owners[node.buffer], node.dtype, offset, node.use, (start * _LINE, length)
            )

        return rewrite(tree, replacement) if self.parts else tree


def compacted(root: Body, patterns: Patterns) -> Body:
    if _length(root) <= _SHORT:
        return root
    pools = _Pools()
    roller = _Roller(patterns, pools)
    rolled = roller.body(root)
    if (length := _length(rolled)) <= _LONG:
        return rolled
    pooled = roller.body(pools.declared(root))
    return pools.applied(pooled) if 2 * _length(pooled) <= length else rolled


def is_long(root: Body) -> bool:
    return _length(root) > _LONG


def _length(tree: Body | Sequence[Statement]) -> int:
    total = 0
    for statement in tree.statements if isinstance(tree, Body) else tree:
        if isinstance(statement, Instruction):
            total += statement.form is not None
        else:
            total += 1 + sum(_length(part) for part in statement if isinstance(part, Body))
    return total


def _has_blocks(statement: Statement) -> bool:
    if not isinstance(statement, Branch):
        return isinstance(statement, Loop) and statement.is_parallel
    return any(map(_has_blocks, statement.then.statements + statement.otherwise.statements))


class _Roller(NamedTuple):
    patterns: Patterns
    pools: _Pools

    def body(self, body: Body, is_in_loop: bool = False) -> Body:
        statements: list[Statement] = []
        for has_blocks, group in itertools.groupby(body.statements, _has_blocks):
            run = list(group)
            is_worth_it = not has_blocks and len(run) > 1 and _length(run) > _SHORT
            if is_worth_it and (loop := self._as_loop(run)):
                run = [*map(discarding, _filled_first(run) if is_in_loop else ()), loop]
            statements += (self._with_rolled_bodies(statement, is_in_loop) for statement in run)
        return Body(body.buffers, statements)

    def _with_rolled_bodies(self, statement: Statement, is_in_loop: bool) -> Statement:
        is_in_loop |= isinstance(statement, Loop)
        return with_bodies(statement, lambda body: self.body(body, is_in_loop))

    def _as_loop(self, run: list[Statement]) -> Statement | None:
        """None if too little of the run repeats."""
        owners, parts = self.pools.owners, self.pools.parts
        kinds: dict[Hashable, int] = {}
        firsts: list[Statement] = []
        rows: list[tuple[int, list[int]]] = []
        for statement in run:
            shape, buffers, numbers = self.patterns.of(statement)
            kind = kinds.setdefault((shape, *map(owners.get, buffers, buffers)), len(kinds))
            if kind == len(firsts):
                firsts.append(statement)
            rows.append((kind, numbers + [n for x in buffers if x in parts for n in parts[x]]))
        if 2 * _length(firsts) > _length(run):
            return None
        starts, table, varying = _tabulated(rows, len(firsts))
        number = Variable(INDEX, "row")
        row = _entry(starts, number)
        copies = [self._reading(*each, table, row) for each in zip(firsts, varying, strict=True)]
        loop = Loop(None, number, 0, len(rows), _chosen(_entry(table, row), 0, copies))
        return Branch(None, True, Body([starts, table], [loop]), Body([], []))

    def _reading(self, statement: Statement, varies: list[bool], table: Buffer, row: Int) -> Any:
        """The statement, with the numbers that vary read from the row."""
        verdicts, columns = iter(varies), itertools.count(1)

        def replacement(node: Any) -> Any:
            if type(node) not in (int, float) or not next(verdicts):
                return None
            entry = _entry(table, row + next(columns))
            return entry if isinstance(node, int) else Expr(_as_float, "f64", entry)

        return self.pools.applied(rewrite(statement, replacement), replacement)


def _tabulated(
    rows: list[tuple[int, list[int]]], kinds: int
) -> tuple[Buffer, Buffer, list[list[bool]]]:
    """Where each row starts, the rows, and for each kind, whether they hold each of its numbers."""
    by_kind: list[list[list[int]]] = [[] for _ in range(kinds)]
    for kind, numbers in rows:
        by_kind[kind].append(numbers)
    varying = [[len(set(x)) > 1 for x in zip(*group, strict=True)] for group in by_kind]
    starts: list[int] = []
    entries: list[int] = []
    for kind, numbers in rows:
        starts.append(len(entries))
        entries += kind, *itertools.compress(numbers, varying[kind])
    return _table(starts), _table(entries), varying


def _table(entries: list[int]) -> Buffer:
    """Of the narrowest type, since it is written out as text several times."""
    count, greatest = len(entries), max(max(entries), -min(entries))
    if greatest < 2**31:
        dtype, code = ("i16", "h") if greatest < 2**15 else ("i32", "i")
    else:
        dtype, code, entries = INDEX, "Q", [entry % 2**64 for entry in entries]
    contents = struct.pack(f"<{count}{code}", *entries)
    return Buffer("table", CONTROL, dtype, (count,), count, contents=contents)


def _entry(table: Buffer, index: Int) -> Any:
    return converted(read(Place(table, table.dtype, index)), INDEX)


def _as_float(bits: Value) -> Value:
    return ops.bitcast(bits, "f64")


def _chosen(kind: Expr, first: int, copies: list[Statement]) -> Body:
    if len(copies) == 1:
        return Body([], copies)
    half = len(copies) // 2
    low, high = _chosen(kind, first, copies[:half]), _chosen(kind, first + half, copies[half:])
    return Body([], [Branch(None, kind < first + half, low, high)])


def _filled_first(run: list[Statement]) -> list[Buffer]:
    """The buffers whose contents the run has no use for, which its table would hide."""
    is_filled: dict[Buffer, bool] = {}
    for statement in run:
        places = places_in(statement)
        filled = filled_by(places) if isinstance(statement, Instruction | Assign) else []
        for place in places:
            is_filled.setdefault(place.buffer, place.buffer in filled)
    return [buffer for buffer in is_filled if is_filled[buffer]]
