import pytest


@pytest.fixture(autouse=True)
def interpreted_by_default(request, monkeypatch):
    """What the front end alone decides needs no C compiler. The rest asks for `target`."""
    if "target" not in request.fixturenames:
        monkeypatch.setenv("TILEWRIGHT_TARGET", "interp")
