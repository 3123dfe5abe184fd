"""Gives a loop its own buffers where that changes nothing, so that its trips can be independent."""

from tilewright.tik._program import (
    GM,
    Assign,
    Body,
    Buffer,
    Instruction,
    Loop,
    Statement,
    Use,
    places_in,
)


def sink_buffers(root: Body) -> Body:
    """One moves into an outermost loop if each trip fills it first, and it is not used later."""
    used_later: set[Buffer] = set()
    statements: list[Statement] = []
    for statement in reversed(root.statements):
        if isinstance(statement, Loop):
            movable = (
                set(root.buffers) - used_later - {p.buffer for p in places_in(statement.until)}
            )
            own = [buffer for buffer in _filled_first(statement.body) if buffer in movable]
            body = Body(own + statement.body.buffers, statement.body.statements)
            statement = statement._replace(body=body)
        used_later.update(place.buffer for place in places_in(statement))
        statements.append(statement)
    return Body(root.buffers, statements[::-1])


def _filled_first(body: Body) -> list[Buffer]:
    is_filled: dict[Buffer, bool] = {}
    for statement in body.statements:
        always_runs = isinstance(statement, Instruction | Assign)
        fills: dict[Buffer, bool] = {}
        for place in places_in(statement):
            fills[place.buffer] = fills.get(place.buffer, always_runs) and place.use is Use.FILL
        is_filled = fills | is_filled
    return [buffer for buffer, filled in is_filled.items() if filled and buffer.scope != GM]
