import linecache
from contextlib import contextmanager

import tilewright


def text_of(side):
    return linecache.getline(side.file, side.line)


@contextmanager
def finds(kind, *lines, message="", element=..., blocks=..., **options):
    """Exactly one finding, whose sides are on lines that hold these texts."""
    with tilewright.check(**options) as findings:
        yield
    assert [finding.kind for finding in findings] == [kind], "\n".join(map(str, findings))
    (finding,) = findings
    assert message in finding.message
    for side, text in zip(finding.sides, lines, strict=True):
        assert text in text_of(side), str(finding)
    assert element is ... or (finding.array, *finding.element) == element
    assert blocks is ... or [side.block for side in finding.sides] == blocks


@contextmanager
def quiet(**options):
    with tilewright.check(**options) as findings:
        yield
    assert not findings, "\n".join(map(str, findings))
