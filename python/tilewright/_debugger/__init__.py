"""The checker and the debugger, which every dialect shares.

A front end adds marks to the IR that it builds. A `Session` runs that IR in the C interpreter,
which stops at findings and at the marks that matter, and a `Prompt` lets a person drive it. While
one of the `tools` is on, every launch goes that way.
"""
