"""How the inner loops are compiled."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, and cache it for as long as the code around it stays.

    Numba looks only at the function's own file, though it compiles in whatever that calls, and
    its cache outlives an upgrade. It names the cache's files by `__qualname__`.
    """
    folders = Path(__file__).parent, Path(function.__code__.co_filename).parent
    function.__qualname__ += "_" + "".join(map(_checksum, folders))
    # Fast maths assumes that no NaN occurs, so kernels mark what is unknown by a weight of zero.
    return njit(cache=True, fastmath=True, error_model="numpy")(function)


@cache
def _checksum(folder: Path) -> str:
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sorted(folder.glob('*.py')))):08x}"
