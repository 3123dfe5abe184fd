"""How the example refuses what it cannot run."""

from contextlib import contextmanager


class Refusal(Exception):
    """Its message is one line that names the cause."""


def require(setting, value, *supported):
    if value not in supported:
        choices = ", ".join(map(str, supported))
        raise Refusal(f"{setting} is {value}, which is not supported (only {choices})")


@contextmanager
def refusing(cause):
    """For calls of libraries that read files, which raise anything up to a plain Exception."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise Refusal(f"{cause}: {' '.join(detail.split())}") from error
