"""cuTile's export of cubins and Tile IR, which only NVIDIA's compiler can offer."""

from typing import NoReturn

from tilewright.cutile._exception import NotOffered


def __getattr__(name: str) -> NoReturn:
    raise NotOffered(f"Tilewright does not offer cuda.tile.compilation.{name}")
