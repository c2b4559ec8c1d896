"""Work on sheets is done once for all like nodes. One sheet can be a hundred times another, so bytes are counted."""

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from topowatch.compare.sheet import Sheet

MAX_RESULTS = 4096
MAX_BYTES = 192 * 2**20
_RESULT_SHARE = 8
"""A result that is no sheet counts as this many times smaller than those that it came from."""
FunctionT = TypeVar("FunctionT", bound=Callable[..., object])


class SheetCaches:
    """They keep much the same sheets alive, so they share one bound, and are emptied together."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._bytes = max_bytes, 0
        self._counted: dict[int, Sheet] = {}
        self._clears: list[Callable[[], None]] = [self._counted.clear]

    def __call__(self, function: FunctionT) -> FunctionT:
        @lru_cache(MAX_RESULTS)
        @wraps(function)
        def cached(*arguments: Any) -> object:
            result = function(*arguments)
            self._count([value for value in (*arguments, result) if isinstance(value, Sheet)])
            return result

        self._clears.append(cached.cache_clear)
        return cast(FunctionT, cached)

    def _count(self, sheets: Sequence[Sheet]) -> None:
        if self._bytes > self._max_bytes:
            self._bytes = 0
            for clear in self._clears:
                clear()
        self._bytes += max(sheet.size for sheet in sheets) // _RESULT_SHARE
        for sheet in sheets:
            if id(sheet) not in self._counted:
                self._counted[id(sheet)] = sheet
                self._bytes += sheet.size


sheet_cache = SheetCaches(MAX_BYTES)
