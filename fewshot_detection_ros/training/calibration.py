"""`Calibration`: a bank of ordinary things and each head's calibrator, as a folder of two files."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.detection.calibration import STEPS, Calibrator, Logistic
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.perception.regions import pack, unpack

log = logging.getLogger(__name__)

SHIPPED = Path(__file__).with_name("shipped")
BANK = "bank.safetensors"
CALIBRATORS = "calibrators.json"


@dataclass(frozen=True, eq=False)
class Calibration:
    networks: str  # their identity
    bank: Tensor  # (N, channels) the features of crops
    calibrators: dict[str, Calibrator]  # by head

    @classmethod
    def named(cls, name: str, networks: str) -> "Calibration":
        """The one in the named folder, or with no name the shipped one."""
        calibration = cls.read(Path(name) if name else SHIPPED)
        if calibration.networks == networks:
            return calibration
        if name:
            raise FewshotError(f"the calibration {name} was fitted for other networks")
        log.warning(
            "The shipped calibration is for other networks, so scores are only rough "
            "probabilities and crops are not used; `fewshot calibrate` fits one for these"
        )
        return cls(networks, torch.zeros(0), calibration.calibrators)

    @classmethod
    def read(cls, folder: Path) -> "Calibration":
        try:
            stored = json.loads((folder / CALIBRATORS).read_bytes())
            calibrators = {
                head: Calibrator(*(_logistic(step, stored[head][step]) for step in STEPS))
                for head in HEADS
            }
            return cls(stored["networks"], unpack(load_file(folder / BANK)["crops"]), calibrators)
        except KeyError as error:
            raise FewshotError(f"{folder} is not a calibration: it lacks {error}") from error
        except (
            OSError,
            SafetensorError,
            OverflowError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise FewshotError(f"{folder} is not a calibration: {error}") from error

    def write(self, folder: Path) -> None:
        heads = {
            head: {step: _as_json(logistic) for step, logistic in vars(calibrator).items()}
            for head, calibrator in self.calibrators.items()
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / BANK).write_bytes(save({"crops": pack(self.bank)}))
        text = json.dumps({"networks": self.networks, **heads}, indent=1)
        (folder / CALIBRATORS).write_text(f"{text}\n")


def _as_json(logistic: Logistic) -> dict[str, object]:
    def named(values: Tensor) -> dict[str, float]:
        return {
            name: round(float(v), 3) for name, v in zip(STEPS[logistic.step], values, strict=True)
        }

    bias = round(float(logistic.bias), 3)
    return {"bias": bias, "weights": named(logistic.weights), "typical": named(logistic.typical)}


def _logistic(step: str, stored: dict[str, Any]) -> Logistic:
    weights, typical = (
        torch.tensor([float(stored[part][name]) for name in STEPS[step]])
        for part in ("weights", "typical")
    )
    bias = torch.tensor(float(stored["bias"]))
    if not (weights + typical + bias).isfinite().all():
        raise ValueError(f"a number of its {step} is not finite")
    return Logistic(step, weights, typical, bias)
