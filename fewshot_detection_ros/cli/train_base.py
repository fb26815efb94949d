"""`fewshot train-base`"""

from pathlib import Path
from typing import Annotated

import typer

from fewshot_detection_ros.cli.terminal import progress
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.settings import NetworkSettings
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.datasets.annotated import DatasetSettings


def train_base(
    source: Annotated[
        Path, typer.Argument(help="A data set with plenty of boxes of many classes.")
    ],
    out: Annotated[Path, typer.Option(help="The new file, to give later as --base-weights.")],
    *,
    novel: Annotated[
        list[str] | None, typer.Option(help="Leave out every picture of this class. Repeatable.")
    ] = None,
    networks: NetworkSettings,
    datasets: DatasetSettings,
) -> None:
    """Train the reweighting head's base weights, in episodes."""
    if out.exists():
        raise FewshotError(f"{out} already exists")
    out.parent.mkdir(parents=True, exist_ok=True)
    dataset = read_dataset(source, "all", datasets)
    labels = {label for picture in dataset.pictures for label in picture.objects.labels}
    if unknown := sorted(set(novel or ()) - labels):
        raise FewshotError(
            f"{source} has no class {unknown[0]!r}; it has {', '.join(sorted(labels))}"
        )

    from fewshot_detection_ros.heads.reweighting import base
    from fewshot_detection_ros.perception.networks import Networks
    from fewshot_detection_ros.training.base_training import examples_in, without

    frames = without(novel or (), progress(dataset, "Looking"))
    examples, classes = examples_in(frames, Networks.load(networks))
    out.write_bytes(base.train_base(examples, classes, base.Variant()))
    print(f"Wrote {out}, trained on {len(examples.exemplars)} boxes of {len(classes)} classes.")
