"""Work on sheets is done once for all like nodes. One sheet can be a hundred times another, so bytes are counted."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from topowatch.compare.sheet import Sheet

MAX_RESULTS = 4096
MAX_BYTES = 256 * 2**20
FunctionT = TypeVar("FunctionT", bound=Callable[..., object])


def sheet_cache(function: FunctionT) -> FunctionT:
    held = 0

    @lru_cache(MAX_RESULTS)
    @wraps(function)
    def cached(*arguments: Any) -> object:
        nonlocal held
        if held > MAX_BYTES:
            cached.cache_clear()
            held = 0
        result = function(*arguments)
        held += sum(value.size for value in (*arguments, result) if isinstance(value, Sheet))
        return result

    return cast(FunctionT, cached)
