"""Random and hand-written kernels, and the harness that holds every pass and back end to the
interpreter. Only the modules named cutile_* know a dialect."""
