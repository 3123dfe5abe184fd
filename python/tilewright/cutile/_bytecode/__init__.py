from tilewright.cutile._bytecode.version import BytecodeVersion

__all__ = ["BytecodeVersion"]
