"""Whether to use a card. The launcher may fork, so asking starts neither PyTorch nor CUDA."""

import ctypes
import importlib.util
import logging
import os
import runpy
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from nodes.downloads import Models
from streamer.errors import PosecastError

if TYPE_CHECKING:
    from nodes.camera.gpu.card import Card

DRIVER = "nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1"

log = logging.getLogger(__name__)


def obstacle() -> str | None:
    """Why no card can be used, in words for the user; None if nothing speaks against one."""
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        return "PyTorch is not installed: install posecast with its `cuda` extra"
    if not _built_for_cuda(Path(torch.origin).with_name("version.py")):
        return "this PyTorch was built without CUDA"
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    if not first.startswith(("GPU-", "MIG-", *"0123456789")):
        return "CUDA_VISIBLE_DEVICES hides every card"
    return None if _cards() else "NVIDIA's driver is not installed, or finds no card"


@cache
def opened(models: Models, required: bool) -> "Card | None":
    """The card with these networks on it, if it passes its check. This does start CUDA."""
    try:
        from nodes.camera.gpu.card import Card
        from nodes.camera.gpu.checking import checked

        return checked(Card(), models)
    except Exception as error:  # noqa: BLE001 (PyTorch and the driver fail in many ways)
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    if required:
        raise PosecastError(f"cannot use --device cuda: {reason}")
    log.warning("the graphics card failed its check, so the processor is used: %s", reason)
    return None


@cache
def _built_for_cuda(version: Path) -> bool:
    """The file is `torch.version`, which holds only constants."""
    return version.is_file() and bool(runpy.run_path(str(version)).get("cuda"))


@cache
def _cards() -> int:
    """Counted by NVML, as PyTorch does where a process may still fork."""
    try:
        driver, count = ctypes.CDLL(DRIVER), ctypes.c_uint(0)
    except OSError:
        return 0
    if driver.nvmlInit_v2() == 0:
        driver.nvmlDeviceGetCount_v2(ctypes.byref(count))
        driver.nvmlShutdown()
    return count.value
