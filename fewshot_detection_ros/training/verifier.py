"""Fitting the `Verifier`: a FALKON classifier on crops, the taught views and the corrections.

A correction refuses what looks more like it than like any taught view, and lowers no other score.
As a classifier's negative it would also count against all that shares its room and its light, the
object itself included.
"""

from math import ceil

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.core.tensors import box_iou, dots, nms
from fewshot_detection_ros.detection import verification
from fewshot_detection_ros.heads.falkon.classifier import Classifier
from fewshot_detection_ros.heads.falkon.metric import Metric, whitening
from fewshot_detection_ros.heads.falkon.solver import KernelModel
from fewshot_detection_ros.heads.interface import Examples, Negatives, Positives
from fewshot_detection_ros.perception.regions import pack, unpack
from fewshot_detection_ros.training.crop_cache import Crop, CropCache
from fewshot_detection_ros.training.cross_validation import folds
from fewshot_detection_ros.training.examples import framings
from fewshot_detection_ros.training.training_set import Exemplar, Statement, TrainingSet, overruled

CENTRES = 1000
CENTRES_A_CLASS = 6
SIGMA = 0.7
PENALTY = 1e-4
WHITENING = 1000.0
PASTED_AN_OBJECT = 60
PASTED_IN_ALL = 3000
PASTED_VIEWS = 20
MOST_A_VIEW = 12
SAME_KIND = 0.7  # the cosine at which a thing in the bank may be the taught object itself
CATEGORY = 0.7  # the cosine between a crop and the nearest of its class, in a category
ONE_OBJECT = 0.82  # the same, for one object
USUAL_COLOUR_MATCH = 0.9  # of an object with one view

ON_OBJECT = 0.6  # IoU
CROPS_A_CORRECTED_BOX = 4
CROPS_AN_EMPTY_FRAME = 8


def fit_verifier(
    examples: Examples, training_set: TrainingSet, bank: Tensor
) -> verification.Verifier:
    """`bank` holds the crops of ordinary things, and may be empty."""
    exemplars = training_set.exemplars
    classes = examples.exemplars.classes
    cache = CropCache(training_set)
    crops, colours, tints, sizes = cache.describe(
        [Crop.of(e.frame, e.region_xyxy) for e in exemplars]
    )
    members = functional.one_hot(classes, examples.classes).bool()
    specificities = _specificities(crops, members)
    with_bank = torch.tensor(len(bank) > 0, device=crops.device)

    sources, variants = _pastings(classes, (specificities > 0) & with_bank)
    pasted = cache.describe(
        [
            Crop.of(exemplars[row].frame, exemplars[row].region_xyxy, variant)
            for row, variant in zip(sources, variants, strict=True)
        ]
    ).features
    positives = torch.cat([crops, pasted])
    positive_classes = torch.cat([classes, classes[sources]])
    bank = bank.to(crops.device).view(-1, crops.shape[1])
    bank = bank[dots(bank, crops).amax(dim=1) < SAME_KIND]
    metric = _metric(positives, positive_classes, bank)
    classifier = _classifier(metric(positives), positive_classes, metric(bank))

    taught = verification.Appearances(
        classes=classes,
        crops=metric(crops),
        colours=colours,
        tints=tints,
        forms=examples.layout.last_block(examples.exemplars.features),
        scenes=unpack(torch.stack([each.packed_scene for each in exemplars])).to(crops.device),
    )
    refused, refused_classes = corrected_crops(training_set, examples.exemplars, cache)
    return verification.Verifier(
        metric=metric,
        classifier=classifier,
        with_bank=with_bank,
        taught=taught,
        corrected=verification.Corrected(classes=refused_classes, crops=metric(refused)),
        objects=verification.Objects(
            views=members.sum(dim=0).float(),
            specificities=specificities,
            colour_matches=_colour_matches(colours, members, folds(examples.exemplars)),
            sizes=_by_class(sizes, members).nanmedian(dim=0).values,
            framings=framings(training_set).to(crops.device),
        ),
    )


def _pastings(classes: Tensor, wanted: Tensor) -> tuple[list[int], list[int]]:
    """Which exemplars to paste, and the number of each variant. The most varied views lead."""
    count = min(PASTED_AN_OBJECT, PASTED_IN_ALL // len(wanted))
    sources = []
    variants = []
    for label in torch.where(wanted)[0]:
        rows = torch.where(classes == label)[0][: min(PASTED_VIEWS, count)].tolist()
        for variant in range(min(ceil(count / len(rows)), MOST_A_VIEW)):
            sources += rows
            variants += [1 + variant] * len(rows)
    return sources, variants


def _metric(positives: Tensor, classes: Tensor, bank: Tensor) -> Metric:
    """It takes away what all things share, and shrinks what turning and relighting change."""
    order = _shuffled(len(positives))
    mean = bank.sum(dim=0) / max(len(bank), 1)
    return Metric(
        torch.ones_like(mean), mean, whitening(positives[order], classes[order], WHITENING)
    )


def _classifier(crops: Tensor, classes: Tensor, bank: Tensor) -> KernelModel:
    """Its centres are stored packed, so it is fitted on features that are rounded the same way."""
    count = int(classes.max()) + 1
    positives = Positives(**_columns(crops), classes=classes, weights=crops.new_ones(len(crops)))
    negatives = Negatives(**_columns(bank), against=bank.new_ones(len(bank), count).bool())
    classifier = Classifier(max(CENTRES, CENTRES_A_CLASS * count), SIGMA, PENALTY)
    return classifier.fit(positives, negatives)


def _columns(crops: Tensor) -> dict[str, Tensor]:
    ones = crops.new_ones(len(crops))
    return {
        "features": unpack(pack(crops)).to(crops.device),
        "objectness": ones,
        "frames": ones.long(),
        "ranks": _shuffled(len(crops)).to(crops.device),
    }


def _shuffled(count: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))


def _specificities(crops: Tensor, members: Tensor) -> Tensor:
    """(classes,) 1 where each view has another close by. A lone view might be of either sort."""
    others = (members.float() @ members.float().T).fill_diagonal_(0) > 0
    nearest = _by_class(_nearest(dots(crops, crops), others), members).nanmedian(dim=0).values
    return verification.ramp(nearest, CATEGORY, ONE_OBJECT).nan_to_num(0.5)


def _colour_matches(colours: Tensor, members: Tensor, folds: Tensor) -> Tensor:
    """(classes,) between views of other folds, since neighbouring frames are near copies."""
    others = (members.float() @ members.float().T > 0) & (folds[:, None] != folds)
    nearest = _by_class(_nearest(colours @ colours.T, others), members)
    return nearest.nanmean(dim=0).nan_to_num(USUAL_COLOUR_MATCH)


def _nearest(similarities: Tensor, among: Tensor) -> Tensor:
    return (similarities * among).amax(dim=1).where(among.any(dim=1), torch.nan)


def _by_class(values: Tensor, members: Tensor) -> Tensor:
    """(V, classes) with NaN outside each view's own class."""
    return values[:, None].where(members, torch.nan)


def corrected_crops(
    training_set: TrainingSet, exemplars: Positives, cache: CropCache
) -> tuple[Tensor, Tensor]:
    """Their features, and the class that each is not. Views taught again since are left out."""
    refused = [
        (crop, each.statement)
        for each in training_set.counterexamples
        for crop in _on_the_same_thing(each, training_set)
    ]
    for frame in training_set.empty_frames:
        refused += _most_alike(frame, exemplars, training_set)
    taught = [each.statement for each in training_set.exemplars]
    taken_back = overruled([statement for _, statement in refused], taught)
    refused = [each for each, gone in zip(refused, taken_back, strict=True) if not gone]
    classes = [training_set.labels.index(statement.labels[0]) for _, statement in refused]
    features = cache.describe([crop for crop, _ in refused]).features
    return features, exemplars.classes.new_tensor(classes)


def _on_the_same_thing(counterexample: Exemplar, training_set: TrainingSet) -> list[Crop]:
    """Its own region, and the likeliest others that would take its place if it alone went."""
    frame = counterexample.frame
    own_xyxy = counterexample.region_xyxy
    regions_xyxy = training_set.regions(frame).boxes_xyxy
    others_xyxy = regions_xyxy[box_iou(regions_xyxy, own_xyxy[None])[:, 0] >= ON_OBJECT]
    return list(
        dict.fromkeys(
            Crop.of(frame, box) for box in [own_xyxy, *others_xyxy[:CROPS_A_CORRECTED_BOX]]
        )
    )


def _most_alike(
    frame: int, exemplars: Positives, training_set: TrainingSet
) -> list[tuple[Crop, Statement]]:
    """In a frame that shows "none of mine", what looks most like the objects known by then."""
    absent = torch.tensor(training_set.absent_from(frame), device=exemplars.classes.device)
    known = exemplars[absent[exemplars.classes]]
    if not len(known):
        return []
    regions = training_set.regions(frame)
    cosines, nearest = dots(unpack(regions.features).to(absent.device), known.features).max(dim=1)
    labels = [training_set.labels[index] for index in known.classes[nearest].tolist()]
    return [
        (
            Crop.of(frame, regions.boxes_xyxy[row]),
            Statement(frame, [labels[row]], regions.features[row, None]),
        )
        for row in nms(regions.boxes_xyxy, cosines.cpu(), ON_OBJECT)[:CROPS_AN_EMPTY_FRAME].tolist()
    ]
