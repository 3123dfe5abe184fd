"""Kernels as files that need neither Python nor a compiler, and loading them again.

TIK's BuildCCE and `kernels.export` both describe their `arguments` and write the same `files`.
"""
