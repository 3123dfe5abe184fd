"""Reads from a kernel's IR text which of its arguments are plain data, and which steer it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_VALUE = re.compile(r"%\d+")
_PARAMETER = re.compile(r'(%\d+) "([^"]*)": \S+(?: alias (\d+))?')
_ESCAPE = re.compile(rb"\\x(..)")
_OP = re.compile(r"(?:(%[%\d, ]*) = )?(\w+)([%\d, ]*)(.*)")
# How many of an access's last operands are data. Those between the array and them say where.
_READS = {"load": 1, "gather": 1, "fetch": 0, "atomic": 2}
_WRITES = {"store": 1, "scatter": 1, "assign": 1, "atomic": 2}
# Which operands of other ops are conditions, bounds, origins or extents.
_STEERING = {
    "for": slice(3),
    **dict.fromkeys(["parallel", "assert", "alloc", "count_up"], slice(None)),
    **dict.fromkeys(
        ["view", "slice", "expand", "extract", "read", "write", "item"], slice(1, None)
    ),
    "insert": slice(1, -1),
}


class Roles(NamedTuple):
    """Names of parameters. For an array, what is said is of its elements."""

    # It reaches an address, a mask, a branch, a loop's bounds or an assertion: a lock, a counter or
    # an index. With other values the kernel might hang or fail.
    steering: frozenset[str]
    # Those of them that need their values even if they are outputs. Unless blocks meet through
    # atomics or a `while`, one that reaches only masks and branches is safe with any.
    held: frozenset[str]
    compared: frozenset[str]  # it reaches a comparison


class _Graph:
    """What each value is made from. An array stands for its elements."""

    def __init__(self) -> None:
        self.sources: dict[str, set[str]] = defaultdict(set)
        self.arrays: set[str] = set()
        self.steering: list[str] = []
        self.masks: list[str] = []
        self.conditions: list[str] = []
        self.ops: set[str] = set()
        self.compared: list[str] = []
        self._regions: list[tuple[str, list[str]]] = []  # the op of each open one, and its results

    def forward(self, targets: list[str], sources: list[str]) -> None:
        """Pairs them from the end. What is written to one name of an array is in the other."""
        for target, source in zip(targets[::-1], sources[::-1], strict=False):
            self.sources[target].add(source)
            if source in self.arrays:
                self.arrays.add(target)
                self.sources[source].add(target)

    def add(self, line: str) -> None:
        if line == "}" and self._regions:
            self._regions.pop()
        if not (match := _OP.match(line)):
            return
        op, rest = match[2], match[4]
        results, operands = _VALUE.findall(match[1] or ""), _VALUE.findall(match[3])
        self.ops.add(op)
        self.conditions += operands if op == "if" else []
        self.steering += operands[_STEERING.get(op, slice(0))]
        self.compared += operands if op in ("eq", "ne", "lt", "le", "min", "max", "argsort") else []
        if rest.endswith("{"):
            self._regions.append((op, results))
            self.forward(results, operands)
            # A combiner has two arguments for each result.
            repeats = 2 if op in ("reduce_with", "scan_with") else 1
            self.forward(_VALUE.findall(rest.rpartition("(")[2]), results * repeats)
        elif op == "yield":
            self.steering += operands[: self._regions[-1][0] == "while"]
            self.forward(self._regions[-1][1], operands)
        elif op in ("view", "item"):
            self.forward(results, operands[:1])
        elif op == "alloc":
            self.arrays.update(results)
        elif op not in ("dim", "stride", "length"):
            for result in results:
                self.sources[result].update(operands)
        if (data := _READS.get(op, _WRITES.get(op))) is not None:
            where = operands[1 : len(operands) - data]
            self.masks += [where.pop()] if op in ("gather", "scatter", "atomic") else []
            self.steering += where
        if op in _WRITES:
            self.sources[operands[0]].update(operands[1:])

    def behind(self, values: Iterable[str]) -> set[str]:
        found, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += self.sources[value]
        return found


def _unquoted(text: str) -> str:
    return _ESCAPE.sub(lambda match: bytes.fromhex(match[1].decode()), text.encode()).decode()


def roles(ir: str) -> Roles:
    graph, names = _Graph(), {}
    first_of_class: dict[str, str] = {}
    for line in map(str.strip, ir.splitlines()[2:]):
        if parameter := _PARAMETER.match(line):
            value, name, alias_class = parameter.groups()
            names[value] = _unquoted(name)
            if alias_class:
                graph.arrays.add(value)
                graph.forward([value], [first_of_class.setdefault(alias_class, value)])
        else:
            graph.add(line)
    steering = [*graph.steering, *graph.masks, *graph.conditions]
    held = graph.steering + (graph.conditions if "assert" in graph.ops else [])
    held = steering if graph.ops & {"atomic", "while"} else held
    return Roles(
        *(
            frozenset(names[value] for value in graph.behind(uses) & names.keys())
            for uses in (steering, held, graph.compared)
        )
    )
