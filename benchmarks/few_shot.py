"""Kang et al.'s table on `voc2007` for both heads, and their ablations."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import left_out
from benchmarks.common import table
from benchmarks.suites import frames, mean_percent, networks, taught, voc07
from fewshot_detection_ros.heads.interface import Examples
from fewshot_detection_ros.heads.reweighting.episodes import train_base
from fewshot_detection_ros.heads.reweighting.network import Variant
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.train import examples_in, without

SHOTS = (1, 2, 3, 5, 10)
NOVEL = {
    1: ("bird", "bus", "cow", "motorbike", "sofa"),
    2: ("aeroplane", "bottle", "cow", "horse", "sofa"),
    3: ("boat", "cat", "motorbike", "sheep", "sofa"),
}
ABLATIONS = {
    "The method": Variant(),
    "Binary losses in place of the softmax": Variant(softmax=False),
    "No mask": Variant(masked=False),
    "One random support in place of the mean": Variant(averaged=False),
}


def main() -> None:
    header = ["Head", "Split", *map(str, SHOTS), "Mean"]
    table("Novel mAP by shots, with base-class mAP in brackets", header, rows())
    ablations = (
        [name, *novel_and_base(reweighting(1, 10, variant), 1)]
        for name, variant in ABLATIONS.items()
    )
    table("Reweighting's ablations, on split 1 at 10 shots", ["", "Novel", "Base"], ablations)


def rows() -> Iterator[list[object]]:
    for head, run in (
        ("FALKON", lambda _, shots: falkon(shots)),
        ("Reweighting", lambda split, shots: reweighting(split, shots, Variant())),
    ):
        means = []
        for split in NOVEL:
            cells = [novel_and_base(run(split, shots), split) for shots in SHOTS]
            means.append(sum(novel for novel, _ in cells) / len(cells))
            yield [head, split, *(f"{novel:.1f} ({base:.1f})" for novel, base in cells), means[-1]]
        yield [head, "all", *[""] * len(SHOTS), sum(means) / len(means)]


def novel_and_base(precisions: dict[str, float], split: int) -> tuple[float, float]:
    base = (precision for label, precision in precisions.items() if label not in NOVEL[split])
    return mean_percent(precisions[label] for label in NOVEL[split]), mean_percent(base)


@cache
def falkon(shots: int) -> dict[str, float]:
    """FALKON has no base training, so one model serves all three splits."""
    lesson = frames(f"voc2007/teach_{shots}shot.json")
    return voc07(taught(lesson, settings=left_out.without("voc2007")), test_pictures())


@cache
def reweighting(split: int, shots: int, variant: Variant) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        weights = Path(folder) / "base.safetensors"
        weights.write_bytes(base_weights(split, variant))
        lesson = frames(f"voc2007/teach_{shots}shot.json")
        settings = replace(left_out.without("voc2007"), base_weights=str(weights))
        model = taught(lesson, "reweighting", settings)
    return voc07(model, test_pictures())


@cache
def base_weights(split: int, variant: Variant) -> bytes:
    return train_base(*base_examples(split), variant)


@cache
def base_examples(split: int) -> tuple[Examples, tuple[str, ...]]:
    pictures = frames("voc2007/ImageSets/Main/train_7class.txt")
    return examples_in(without(NOVEL[split], pictures), networks())


@cache
def test_pictures() -> list[Frame]:
    return list(frames("voc2007/test.json"))


if __name__ == "__main__":
    main()
