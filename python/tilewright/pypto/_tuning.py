"""The tile shapes that `autotune` tries. None leaves a shape as it is."""

from typing import Any

from tilewright.pypto import config

_VECTOR_TILES = [1, 256], [1, 1024], [4, 1024], [16, 1024], [8, 4096], [64, 64]
_CUBE_TILES = [
    [[m, m], [k, k], [n, n]]
    for m, k, n in [(32, 256, 32), (96, 256, 128), (192, 256, 256), (384, 256, 512)]
]
_UNCHANGED = {"vec_tile_shapes": None, "cube_tile_shapes": None, "enable_split_k": False}

# The two kinds of tile steer different ops, so they are varied one at a time.
USUAL_SPACE: list[dict[str, Any]] = [
    _UNCHANGED,
    *(_UNCHANGED | {"vec_tile_shapes": tile} for tile in _VECTOR_TILES),
    *(
        _UNCHANGED | {"cube_tile_shapes": tile, "enable_split_k": splits}
        for tile in _CUBE_TILES
        for splits in (False, True)
    ),
]


def scope(
    vec_tile_shapes: Any = None,
    cube_tile_shapes: Any = None,
    enable_split_k: bool = False,
    **unknown: Any,
) -> config.options:
    if unknown:
        raise TypeError(
            f"{', '.join(unknown)} is neither a parameter of the kernel nor a tile shape"
        )
    with config.options(cube_tile_shapes=cube_tile_shapes):
        if enable_split_k:
            cube_tile_shapes = [*config.get_cube_tile_shapes()[:3], True]
    return config.options(vec_tile_shapes=vec_tile_shapes, cube_tile_shapes=cube_tile_shapes)
