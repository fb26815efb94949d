"""`Parcel`: columns that go from the device to the host in one copy."""

from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor

from fewshot_detection_ros.core.boxes import Array


@dataclass(frozen=True, eq=False)
class Parcel:
    values: Tensor  # float32, flat
    shapes: dict[str, torch.Size]

    @classmethod
    def of(cls, **columns: Tensor) -> "Parcel":
        values = torch.cat([column.float().flatten() for column in columns.values()])
        return cls(values, {name: column.shape for name, column in columns.items()})

    def opened(self) -> dict[str, Array]:
        """This waits for the device."""
        values = self.values.cpu().numpy()
        columns = {}
        for name, shape in self.shapes.items():
            columns[name] = values[: prod(shape)].reshape(shape)
            values = values[prod(shape) :]
        return columns
