"""Picture → regions → candidates → scored boxes."""

from contextlib import suppress

import numpy as np
import torch

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import FewshotError, OutOfMemoryError, is_out_of_memory
from fewshot_detection_ros.core.settings import DetectionSettings
from fewshot_detection_ros.detection.candidates import LIKELY, Candidates, Crops, Scorer
from fewshot_detection_ros.detection.scored_boxes import ScoredBoxes
from fewshot_detection_ros.detection.sizes import SizeCheck
from fewshot_detection_ros.memory.model import Model
from fewshot_detection_ros.perception.camera import ReadDepth
from fewshot_detection_ros.perception.crops import BINS, colours, tint
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.networks.interface import Describer
from fewshot_detection_ros.perception.regions import Regions
from fewshot_detection_ros.perception.tiles import SMALL, relative_sizes, tiles, with_tiles


class Detector:
    """One model on the frozen networks. It keeps no state, so any threads may share it."""

    def __init__(self, networks: Networks, model: Model) -> None:
        self.networks = networks
        self.model = model
        if not model.labels:
            return
        if not model.of_this_release:
            raise FewshotError("the model was made by another release of this package")
        if model.networks != networks.identity:
            raise FewshotError(
                "the model was trained on other networks: give the learner and the detector the "
                "same region_network and detail_network"
            )
        try:
            self._scorer = Scorer(model, networks.layout, networks.device)
            table_m = model.tensors["sizes.table_m"].view(len(model.labels), 3).abs()
            self._check_model()
            self._taught_small = bool((self._scorer.verifier.objects.sizes < SMALL).any())
            self._sizes = None
            if table_m.any():
                look_alikes = self._scorer.verifier.look_alikes().cpu().numpy()
                self._sizes = SizeCheck(model.labels, table_m.numpy(), look_alikes)
        except Exception as error:
            if is_out_of_memory(error):
                raise OutOfMemoryError(
                    f"out of memory on {networks.device} for model {model.version}"
                ) from error
            raise FewshotError(f"the model is malformed: {error}") from error

    def detect(
        self, image_rgb: Array, threshold: float = DetectionSettings.threshold
    ) -> Detections:
        """The objects in a picture, best first."""
        found = self.examine(image_rgb).detections
        return found[found.scores >= threshold]

    @torch.no_grad()
    def examine(
        self, image_rgb: Array, depth: ReadDepth | None = None, cache: Describer | None = None
    ) -> ScoredBoxes:
        """Every box at any score, with its reasons. A `cache` stands in for the networks.

        `depth` is read only if some object's size is known, and is ignored if it is unusable.
        """
        if not self.model.labels:
            return ScoredBoxes(Detections.empty(), np.zeros((0, 0)), {}, {})
        scored = self._scored(self.candidates(image_rgb, cache))
        if depth is not None and self._sizes:
            with suppress(FewshotError):
                return self._sizes.weighed(scored, depth(), image_rgb.shape)
        return scored

    @torch.no_grad()
    def candidates(self, image_rgb: Array, cache: Describer | None = None) -> Candidates:
        """Looks at the whole picture, at tiles if the objects are small, and then at crops."""
        networks = cache or self.networks
        regions = networks(image_rgb)
        listed = self._scorer.shortlist(regions)
        likely_xyxy = regions.boxes_xyxy[listed.rows[listed.probabilities.amax(dim=1) > LIKELY]]
        seems_small = (relative_sizes(likely_xyxy.cpu().numpy(), image_rgb.shape) < SMALL).any()
        tiles_xyxy = tiles(image_rgb.shape)
        if len(tiles_xyxy) and (seems_small or self._taught_small):
            regions = with_tiles(regions, image_rgb, tiles_xyxy, networks)
            listed = self._scorer.shortlist(regions)

        boxes_xyxy = regions.boxes_xyxy[listed.rows[listed.cropped]].cpu().numpy()
        crops = Crops(
            features=networks.describe_crops([(image_rgb, box) for box in boxes_xyxy]),
            colours=colours(image_rgb, boxes_xyxy),
            tints=tint(image_rgb).repeat(len(boxes_xyxy), 1),
        ).to(self.networks.device)
        return self._scorer.candidates(regions, listed, crops, *image_rgb.shape[:2])

    def _scored(self, candidates: Candidates) -> ScoredBoxes:
        """The distinct candidates, best first, as arrays."""
        calibrator = self._scorer.calibrator
        distinct = candidates.distinct(calibrator)
        scores, order = distinct.scores(calibrator).sort(descending=True, stable=True)
        terms = calibrator.terms(distinct.signals)
        found = distinct[order].to(torch.device("cpu"))
        labels = [self.model.labels[index] for index in found.classes.tolist()]
        return ScoredBoxes(
            Detections.of(found.boxes_xyxy.numpy(), labels, scores.cpu().numpy()),
            found.features.numpy(),
            {name: values.numpy() for name, values in found.signals.items()},
            {name: values[order].cpu().numpy() for name, values in terms.items()},
        )

    @torch.no_grad()
    def _check_model(self) -> None:
        """Runs every class once, so that a model whose parts do not fit is refused on arrival."""
        scorer = self._scorer
        count = len(self.model.labels)
        device = self.networks.device
        classes = torch.arange(count + 1, device=device) % count  # one row would hide broadcasting
        features = torch.zeros(len(classes), self.networks.layout.channels, device=device)
        shapes = (
            scorer.head.scores(features, features[:, 0]).shape,
            scorer.head.offsets(features, classes).shape,
            *(column.shape for column in vars(scorer.verifier.objects).values()),
        )
        if shapes != ((count + 1, count), (count + 1, 4), *[(count,)] * 4, (count, 4)):
            raise ValueError("its parts and its labels differ in number")
        corners = torch.arange(len(classes), device=device)[:, None]
        regions = Regions(corners + features.new_tensor([0, 0, 1, 1]), features[:, 0], features)
        listed = scorer.shortlist(regions)
        channels = self.networks.describe_crops([]).shape[1]  # that call waits for no pass
        crops = Crops(
            features=features.new_zeros(len(listed), channels),
            colours=features.new_zeros(len(listed), BINS),
            tints=features.new_zeros(len(listed), 3),
        )
        self._scored(scorer.candidates(regions, listed, crops, height=9, width=9))
