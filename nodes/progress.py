"""Progress on standard error, where that is a terminal."""

import threading

from tqdm import tqdm

tqdm.set_lock(threading.RLock())  # one process draws; the default lock would outlive a killed one
tqdm.monitor_interval = 0  # its thread would keep nodes from being forked


def progress(title: str, unit: str | None = None, total: int | None = None) -> tqdm:
    """A bar that clears itself when closed. Without a `unit`, the title alone."""
    shape = None if unit else "{desc}..."
    return tqdm(
        desc=title, unit=f" {unit}", total=total, bar_format=shape, leave=False, disable=None
    )
