"""Shortens the form of a long operator that is saved for the checker and the debugger.

It is rolled up as compiled code is, but only statements from the same line share their code.
"""

from collections import ChainMap
from collections.abc import Sequence

from tilewright._frontend import marks, regions
from tilewright._frontend.builder import Value
from tilewright._frontend.errors import Position
from tilewright.tik._expr import negate
from tilewright.tik._lowering import violation_of
from tilewright.tik._program import Body, Form, Instruction, Site, Statement, with_bodies
from tilewright.tik._rolling import Patterns, compacted, is_long


def _test(violation: marks.Violation, is_broken: Value, numbers: Sequence[Value]) -> None:
    regions.branch(is_broken, lambda: marks.add(violation, numbers), in_bounds=True)


class _Lines:
    def __init__(self) -> None:
        self._sites: dict[tuple[str, Position], Site] = {}

    def _shared(self, site: Site) -> Site:
        """It has the variables that are the same each time that the line is reached."""
        given = site.variables.maps[0]
        key = site.name, site.position
        if key not in self._sites:
            self._sites[key] = Site(*key, ChainMap(dict(given)), is_shared=True)
            self._sites[key].is_breakpoint = site.is_breakpoint
        kept = self._sites[key].variables
        for name in [name for name, thing in kept.maps[0].items() if given.get(name) is not thing]:
            del kept[name]
        return self._sites[key]

    def body(self, body: Body) -> Body:
        statements: list[Statement] = []
        for statement in body.statements:
            if site := statement.site:
                statement = statement._replace(site=self._shared(site))
                for check in site.checks:
                    form = Form(_test, (violation_of(site, check, is_strict=True),))
                    numbers = negate(check.holds), check.numbers
                    statements.append(Instruction(None, form, numbers))
            statements.append(with_bodies(statement, self.body))
        return Body(body.buffers, statements)


def abridged(root: Body, patterns: Patterns) -> Body:
    return compacted(_Lines().body(root), patterns) if is_long(root) else root
