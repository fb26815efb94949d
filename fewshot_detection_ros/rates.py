"""`Rates`: running totals, as rates."""

import time
from collections.abc import Mapping


class Rates:
    def __init__(self) -> None:
        self._counts: Mapping[str, int] = {}
        self._counted_at = time.monotonic()

    def since_last(self, counts: Mapping[str, int]) -> dict[str, str]:
        now = time.monotonic()
        elapsed_s = now - self._counted_at
        rates = {
            f"{name} (Hz)": f"{max(count - self._counts.get(name, 0), 0) / elapsed_s:.1f}"
            for name, count in counts.items()
        }
        self._counts, self._counted_at = counts, now
        return rates
