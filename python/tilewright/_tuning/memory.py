"""What `autotune` has found, as one JSON file for each kernel, shapes, space and machine."""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from tilewright import _machine

FORMAT = 1


def _directory() -> Path | None:
    cache = _machine.settings().cache
    return cache and cache / "tuning"


def files() -> list[Path]:
    directory = _directory()
    return sorted(directory.glob("*.json")) if directory else []


def _path(question: dict[str, str]) -> Path | None:
    directory = _directory()
    return (
        directory
        and directory / f"{hashlib.sha256(json.dumps(question).encode()).hexdigest()}.json"
    )


def recall(question: dict[str, str]) -> dict[str, Any] | None:
    path = _path(question)
    with suppress(OSError, ValueError):
        record = path and json.loads(path.read_bytes())
        if isinstance(record, dict) and record.get("format") == FORMAT:
            return record
    return None


def remember(question: dict[str, str], answer: dict[str, Any]) -> None:
    """A disk that cannot be written costs a second search, and no more."""
    path = _path(question)
    if not path:
        return
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as aside:
            draft = Path(aside, path.name)
            draft.write_text(json.dumps({"format": FORMAT, **question, **answer}, indent=1))
            os.replace(draft, path)
