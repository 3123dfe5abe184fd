"""The profiler.

While `recording` is on, kernels are compiled with counters and the runtime notes what each thread
does. `results` holds what was found, `advice` reads causes from it, and `report` shows it.
"""
