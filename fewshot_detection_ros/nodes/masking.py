"""`MaskOutput`: the detector's `masks`, from a network that is loaded when it is first wanted."""

import time
from typing import TYPE_CHECKING

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from fewshot_detection_ros.boxes import Array, Detections
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.nodes.conversions import image_message
from fewshot_detection_ros.nodes.managed import NEWEST, ManagedNode
from fewshot_detection_ros.perception.shared import shared_segmenter
from fewshot_detection_ros.settings import MaskSettings, NetworkSettings

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.perception.networks.sam import Segmenter

RETRY_S = 60.0  # without a connection, each attempt at a download holds the networks up


class MaskOutput:
    def __init__(
        self, node: ManagedNode, settings: MaskSettings, networks: NetworkSettings
    ) -> None:
        self._settings, self._networks = settings, networks
        self._segmenter: Segmenter | None = None
        self._fault, self._failed_at = "", -RETRY_S
        self._masks = node.publisher(Image, "masks", NEWEST)

    @property
    def wanted(self) -> bool:
        return bool(self._masks.get_subscription_count())

    def problems(self) -> list[str]:
        is_recent = time.monotonic() < self._failed_at + 2 * RETRY_S
        return [f"no masks: {self._fault}"] if self._fault and is_recent else []

    def masked(self, image_rgb: Array, found: Detections) -> Detections:
        """If the network cannot be had, the boxes go on without."""
        if self._fault and time.monotonic() < self._failed_at + RETRY_S:
            return found
        try:
            self._segmenter = self._segmenter or shared_segmenter(self._settings, self._networks)
            found, self._fault = self._segmenter.masked(image_rgb, found), ""
        except FewshotError as error:
            self._fault, self._failed_at = str(error), time.monotonic()
        return found

    def publish(self, header: Header, found: Detections, shape: tuple[int, ...]) -> None:
        """0 is nothing, and n is the nth detection. Of two that overlap, the likelier is on top."""
        if not self.wanted or (len(found) and found.cutouts is None):
            return
        numbers = np.zeros(shape[:2], "<u2")
        for row in np.argsort(found.scores, kind="stable").tolist():
            if mask := found.mask(row):
                mask.paint(numbers, row + 1)
        self._masks.publish(image_message(header, numbers, "mono16"))
