"""`LazyMasks`: masks from a network that is loaded when it is first wanted."""

import time
from typing import TYPE_CHECKING

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import MaskSettings, NetworkSettings
from fewshot_detection_ros.perception.shared import shared_segmenter

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.perception.networks.sam import Segmenter

RETRY_S = 60.0  # without a connection, each attempt at a download holds the networks up


class LazyMasks:
    def __init__(self, settings: MaskSettings, networks: NetworkSettings) -> None:
        self._settings = settings
        self._networks = networks
        self._segmenter: Segmenter | None = None
        self._fault = ""
        self._failed_at = -RETRY_S

    def problems(self) -> list[str]:
        is_recent = time.monotonic() < self._failed_at + 2 * RETRY_S
        return [f"no masks: {self._fault}"] if self._fault and is_recent else []

    def masked(self, image_rgb: Array, found: Detections) -> Detections:
        """If the network cannot be had, the boxes go on without."""
        if self._fault and time.monotonic() < self._failed_at + RETRY_S:
            return found
        try:
            self._segmenter = self._segmenter or shared_segmenter(self._settings, self._networks)
            found = self._segmenter.masked(image_rgb, found)
            self._fault = ""
        except FewshotError as error:
            self._fault = str(error)
            self._failed_at = time.monotonic()
        return found
