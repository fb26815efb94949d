"""Where the data is, how to time and to wait, and how results are printed."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("FEWSHOT_DATA", ROOT.parent / "shared" / "data"))
PATIENCE_S = 120.0


def seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def cpu_share(process, wait):
    before_s, began = sum(process.cpu_times()[:2]), time.monotonic()
    wait()
    return (sum(process.cpu_times()[:2]) - before_s) / (time.monotonic() - began)


@contextmanager
def repeating(step: Callable[[int], object], period_s: float) -> Iterator[None]:
    """Calls `step` with 1, 2, 3 and so on, from another thread. Lost time is not made up."""
    stop = threading.Event()

    def repeat() -> None:
        due = time.monotonic()
        for number in itertools.count(1):
            step(number)
            due = max(due + period_s, time.monotonic())
            if stop.wait(due - time.monotonic()):
                return

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def until(condition, patience_s=PATIENCE_S):
    """The condition's first true value."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {patience_s:g} s")
        time.sleep(0.01)
    return value


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, each row as soon as it is ready. Floats get one decimal."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
