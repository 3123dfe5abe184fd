"""A private name of cuTile's that published kernels use to choose features."""

from tilewright.cutile._bytecode import BytecodeVersion


def _get_max_supported_bytecode_version(
    temp_dir: str = "", allow_dev: bool = False
) -> BytecodeVersion:
    return max(BytecodeVersion)
