"""Tuning: `search` is the engine, and `autotune` adds checks of results and a `memory` to it."""
