"""The chip that was last chosen through `platform`."""

from dataclasses import dataclass

from tilewright._chips import Chip, find_chip


@dataclass
class Target:
    # It has the largest buffers and nearly every instruction, so it suits programs that name none.
    soc_version: str = "Ascend310P"
    core_type: str = "AiCore"
    chip: Chip = find_chip(soc_version)  # noqa: RUF009


current = Target()
