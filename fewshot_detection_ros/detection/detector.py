"""Picture → regions → candidates → scored boxes."""

from contextlib import suppress
from functools import partial

import numpy as np
import torch

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import FewshotError, OutOfMemoryError, is_out_of_memory
from fewshot_detection_ros.core.settings import DetectionSettings
from fewshot_detection_ros.core.tensors import named_under
from fewshot_detection_ros.detection.candidates import Candidates
from fewshot_detection_ros.detection.parcel import Parcel
from fewshot_detection_ros.detection.scored_boxes import ScoredBoxes
from fewshot_detection_ros.detection.scorer import LIKELY, Crops, Scorer, Shortlist
from fewshot_detection_ros.detection.sizes import SizeCheck
from fewshot_detection_ros.memory.model import Model
from fewshot_detection_ros.perception.appearance import BINS, colours, tint
from fewshot_detection_ros.perception.depth.maps import ReadDepth
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.networks.cuda_graph import CudaGraph, filled_up
from fewshot_detection_ros.perception.networks.interface import Describer
from fewshot_detection_ros.perception.regions import Regions
from fewshot_detection_ros.perception.tiles import SMALL, relative_sizes, tiles, with_tiles


class Detector:
    """A GPU is waited for twice a picture: to learn which boxes to crop, and for the result."""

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
            self._judge = Scorer(model, networks.layout, networks.device)
            self.first_look = CudaGraph(partial(_first_look, self._judge))
            self.second_look = CudaGraph(partial(_second_look, self._judge))
            table_m = model.tensors["sizes.table_m"].view(len(model.labels), 3).abs()
            self._try_out()
            verifier = self._judge.verifier
            self._sizes = None
            self._taught_small = bool((verifier.objects.sizes < SMALL).any())
            if table_m.any():
                look_alikes = verifier.look_alikes().cpu().numpy()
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
        self, image_rgb: Array, depth: ReadDepth | None = None, through: Describer | None = None
    ) -> ScoredBoxes:
        """`depth` is read only if some object's size is known. If it is bad, it says nothing.

        The networks are asked `through` whatever may know their answer already.
        """
        if not self.model.labels:
            return ScoredBoxes(Detections.empty(), np.zeros((0, 0)), {}, {})
        evidence = self._evidence(image_rgb, through or self.networks)
        verdicts = self._verdicts(self.second_look(*evidence, *image_rgb.shape[:2]))
        if depth is not None and self._sizes:
            with suppress(FewshotError):
                return self._sizes.weighed(verdicts, depth(), image_rgb.shape)
        return verdicts

    @torch.no_grad()
    def candidates(self, image_rgb: Array) -> Candidates:
        height, width = image_rgb.shape[:2]
        return self._judge.candidates(*self._evidence(image_rgb, self.networks), height, width)

    def _evidence(self, image_rgb: Array, networks: Describer) -> tuple[Regions, Shortlist, Crops]:
        regions = networks(image_rgb)
        listed, boxes_xyxy, likely_xyxy = self._shortlist(regions)
        seems_small = (relative_sizes(likely_xyxy, image_rgb.shape) < SMALL).any()
        if len(tiles_xyxy := tiles(image_rgb.shape)) and (seems_small or self._taught_small):
            regions = with_tiles(regions, image_rgb, tiles_xyxy, networks)
            listed, boxes_xyxy, _ = self._shortlist(regions)
        columns = {  # a GPU is busy with the first while the host works out the others
            "features": networks.describe_crops([(image_rgb, box) for box in boxes_xyxy]),
            "colours": colours(image_rgb, boxes_xyxy),
            "tints": tint(image_rgb).repeat(len(boxes_xyxy), 1),
        }
        for name, column in columns.items():
            placed = column.to(self.networks.device, non_blocking=True)
            columns[name] = filled_up(placed, len(listed))
        return regions, listed, Crops(**columns)

    def _shortlist(self, regions: Regions) -> tuple[Shortlist, Array, Array]:
        """With the boxes that are to be cropped, and those that are likely to be taught objects."""
        listed, parcel = self.first_look(regions)
        boxes_xyxy, chances, cropped = parcel.opened().values()
        return listed, boxes_xyxy[cropped > 0], boxes_xyxy[chances > LIKELY]

    def _verdicts(self, parcel: Parcel) -> ScoredBoxes:
        columns = parcel.opened()
        real = columns["real"] > 0
        found = {name: column[real] for name, column in columns.items()}
        labels = [self.model.labels[int(index)] for index in found["classes"].tolist()]
        detections = Detections.of(found["boxes_xyxy"], labels, found["scores"])
        signals = named_under("signal", found)
        terms = named_under("term", found)
        return ScoredBoxes(detections, found["features"], signals, terms)

    @torch.no_grad()
    def _try_out(self) -> None:
        """Runs every class once, so that a model whose parts do not fit is refused on arrival."""
        judge = self._judge
        count = len(self.model.labels)
        device = self.networks.device
        classes = torch.arange(count + 1, device=device) % count  # one row would hide broadcasting
        features = torch.zeros(len(classes), self.networks.layout.channels, device=device)
        shapes = (
            judge.head.scores(features, features[:, 0]).shape,
            judge.head.offsets(features, classes).shape,
            *(column.shape for column in vars(judge.verifier.objects).values()),
        )
        if shapes != ((count + 1, count), (count + 1, 4), *[(count,)] * 4, (count, 4)):
            raise ValueError("its parts and its labels differ in number")
        boxes_xyxy = (classes[:, None] + features.new_tensor([0, 0, 1, 1])).float()
        regions = Regions(boxes_xyxy, features[:, 0], features)
        listed = judge.shortlist(regions)
        widths = self.networks.describe_crops([]).shape[1], BINS, 3  # that call waits for no pass
        described, histograms, tints = (features.new_zeros(len(listed), each) for each in widths)
        crops = Crops(features=described, colours=histograms, tints=tints)
        self._verdicts(_second_look(judge, regions, listed, crops, height=9, width=9))


def _first_look(judge: Scorer, regions: Regions) -> tuple[Shortlist, Parcel]:
    listed = judge.shortlist(regions)
    boxes_xyxy = regions.boxes_xyxy[listed.rows]
    chances = listed.chances.amax(dim=1)
    return listed, Parcel.of(boxes_xyxy=boxes_xyxy, chances=chances, cropped=listed.cropped)


def _second_look(
    judge: Scorer, regions: Regions, listed: Shortlist, crops: Crops, height: int, width: int
) -> Parcel:
    found, scores, terms = judge.verdicts(judge.candidates(regions, listed, crops, height, width))
    return Parcel.of(
        real=found.real,
        boxes_xyxy=found.boxes_xyxy,
        classes=found.classes,
        scores=scores,
        features=found.features,
        **{f"signal.{name}": values for name, values in found.signals.items()},
        **{f"term.{name}": values for name, values in terms.items()},
    )
