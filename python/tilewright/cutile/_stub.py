"""A private module of cuTile's, from which published kernels import public names."""

from tilewright.cutile import *  # noqa: F403
