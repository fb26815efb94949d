"""`fewshot calibrate`"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from fewshot_detection_ros.cli.terminal import progress
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.settings import NetworkSettings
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
    if out.exists():
        raise FewshotError(f"{out} already exists")
    out.parent.mkdir(parents=True, exist_ok=True)
    ordinary, *datasets = (read_dataset(each, "all", reading) for each in (bank, *sources))

    from fewshot_detection_ros.evaluation import calibrating
    from fewshot_detection_ros.perception.networks import Networks
    from fewshot_detection_ros.perception.networks.cached import CachedNetworks

    suites = list(map(calibrating.Suite, datasets[::2], datasets[1::2]))
    with TemporaryDirectory(prefix="fewshot_") as scratch:
        cached = CachedNetworks(Networks.load(networks), cache or Path(scratch))
        calibrating.calibrate(progress(suites, "Trying"), ordinary, cached).write(out)
    print(f"Wrote {out}, fitted on {len(suites)} suites.")
