"""Chooses which of a data set's own splits is taught and which is tested."""

import logging
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, TypeVar

T = TypeVar("T")
Part = Literal["teach", "test", "all"]

_SPLIT_BY_NAME = {
    "train": "train",
    "training": "train",
    "trainval": "trainval",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_TEACH_TEST_PAIRS = (("trainval", "test"), ("train", "val"), ("train", "test"))  # best first

log = logging.getLogger(__name__)


def split_of(name: str) -> str | None:
    """Returns the standard split for a name such as Train, valid or val2017."""
    return _SPLIT_BY_NAME.get(name.lower().rstrip("0123456789"))


def split_in(name: str) -> str | None:
    """Returns the first split named in one such as instances_Validation or obj_train_data."""
    return next(filter(None, map(split_of, re.findall(r"[a-zA-Z]+", name))), None)


def pick_splits(
    source: Path, options: Iterable[T], get_split: Callable[[T], str | None], part: Part
) -> list[T]:
    """Returns the options that make up `part`; none if it is "all" or nothing is held out."""
    by_split = [(get_split(option), option) for option in options]
    for pair in _TEACH_TEST_PAIRS:
        if part != "all" and set(pair) <= {split for split, _ in by_split}:
            wanted = pair[part == "test"]
            log.info("%s: reading its %s pictures", source, wanted)
            return [option for split, option in by_split if split == wanted]
    return []
