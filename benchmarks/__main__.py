"""Runs every benchmark, each in a process of its own so that its memory figures are its own."""

import subprocess
import sys

from benchmarks.common import DATA, ROOT

WITHOUT_DATA = ("solver", "device", "scale", "kills")
WITH_DATA = (
    "accuracy",
    "baselines",
    "answers",
    "instances",
    "few_shot",
    "negatives",
    "speed",
    "memory",
    "masks",
    "solids",
    "sizes",
    "depth",
    "shown",
    "tracking",
    "live",
    "cameras",
    "console",
    "interfaces",
    "soak",
)

for name in WITHOUT_DATA + WITH_DATA:
    if name in WITH_DATA and not DATA.is_dir():
        sys.exit(f"The other benchmarks need the data sets at {DATA}, or at $FEWSHOT_DATA.")
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT, check=True)
