"""How a process that answers a camera shares few cores, and Python's one lock."""

import gc
import os
import sys

NICENESS = 5


def sleep_when_idle() -> None:
    """OpenMP's threads would spin, which starves their partner when another program has a core.

    It must be called before torch is imported.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def give_way() -> None:
    """Lets answers and other programs go before this thread, and before those that it starts."""
    if sys.platform == "linux":  # elsewhere it would lower the whole process
        os.nice(NICENESS)


def settle() -> None:
    """Once all is loaded. Searching torch's objects for garbage stops every thread for frames."""
    gc.collect()
    gc.freeze()
