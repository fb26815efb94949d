"""`fewshot calibrate` and `train-base`: refit what ships with the package to your own data."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from fewshot_detection_ros.cli.terminal import progress
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.datasets.annotated import DatasetSettings


def calibrate(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="TEACH TEST...", help="Pairs of data sets: one to teach, then one to test on."
        ),
    ],
    bank: Annotated[
        Path, typer.Option(metavar="SOURCE", help="A data set of ordinary things, of any kind.")
    ],
    out: Annotated[Path, typer.Option(help="The new folder, to give later as --calibration.")],
    *,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the features here for the next run.")
    ] = None,
    networks: NetworkSettings,
    reading: DatasetSettings,
) -> None:
    """Fit what turns both heads' signals into probabilities, for other networks or your scenes."""
    if len(sources) % 2:
        raise FewshotError(f"{sources[-1]} is to be taught, but no data set to test on follows it")
    _prepare_new_output(out)
    ordinary, *datasets = (read_dataset(each, "all", reading) for each in (bank, *sources))

    from fewshot_detection_ros.evaluation import calibrating
    from fewshot_detection_ros.perception.networks import Networks
    from fewshot_detection_ros.perception.networks.offline import CachedNetworks

    suites = list(map(calibrating.Suite, datasets[::2], datasets[1::2]))
    with TemporaryDirectory(prefix="fewshot_") as scratch:
        cached = CachedNetworks(Networks.load(networks), cache or Path(scratch))
        calibrating.calibrate(progress(suites, "Trying"), ordinary, cached).write(out)
    print(f"Wrote {out}, fitted on {len(suites)} suites.")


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
    _prepare_new_output(out)
    dataset = read_dataset(source, "all", datasets)
    labels = {label for picture in dataset.pictures for label in picture.objects.labels}
    if unknown := sorted(set(novel or ()) - labels):
        known = ", ".join(sorted(labels))
        raise FewshotError(f"{source} has no class {unknown[0]!r}; it has {known}")

    from fewshot_detection_ros.heads.reweighting import episodes
    from fewshot_detection_ros.perception.networks import Networks
    from fewshot_detection_ros.training.train import examples_in, without

    frames = without(novel or (), progress(dataset, "Looking"))
    examples, classes = examples_in(frames, Networks.load(networks))
    out.write_bytes(episodes.train_base(examples, classes, episodes.Variant()))
    print(f"Wrote {out}, trained on {len(examples.exemplars)} boxes of {len(classes)} classes.")


def _prepare_new_output(out: Path) -> None:
    if out.exists():
        raise FewshotError(f"{out} already exists")
    out.parent.mkdir(parents=True, exist_ok=True)
