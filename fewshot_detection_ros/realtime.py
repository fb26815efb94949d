"""How a process that answers a camera shares few cores, and Python's one lock."""

import gc
import os
import sys
import time
from typing import NoReturn

NICENESS = 5
SPINS = 1000  # enough to bridge two small operations; at 5,000 a taken core costs a fifth more


def sleep_when_idle() -> None:
    """OpenMP's threads would spin, which starves their partner when another program has a core.

    It must be called before torch is imported.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS))


def give_way() -> None:
    """Lets answers and other programs go before this thread, and before those that it starts."""
    if sys.platform == "linux":  # elsewhere it would lower the whole process
        os.nice(NICENESS)


def settle() -> None:
    """Once all is loaded. Searching torch's objects for garbage stops every thread for frames."""
    gc.collect()
    gc.freeze()


def wait_for_a_signal() -> NoReturn:
    """For the main thread, while others work. Python handles a signal only when that one wakes."""
    while True:
        time.sleep(0.5)
