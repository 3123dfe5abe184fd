"""CuPy's memory pools, which hold nothing here."""

from tilewright._host.device import do_nothing


class _EmptyPool:
    def used_bytes(self) -> int:
        return 0

    total_bytes = free_bytes = n_free_blocks = used_bytes
    free_all_blocks = set_limit = do_nothing


get_default_memory_pool = get_default_pinned_memory_pool = _EmptyPool
