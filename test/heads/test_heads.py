"""What every head must do, and then what is particular to each."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import normalize

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.heads.falkon import bootstrap, hold_out
from fewshot_detection_ros.heads.falkon.classifier import Classifier
from fewshot_detection_ros.heads.falkon.metric import Metric, class_similarities
from fewshot_detection_ros.heads.reweighting import episodes
from fewshot_detection_ros.heads.reweighting.network import Network, Variant

every_head = pytest.mark.parametrize("kind", HEADS.values(), ids=HEADS)


def scores(head, features):
    return head.scores(features, features.new_zeros(len(features)))


def assert_has_learnt(head, world, objects):
    classes = torch.arange(objects).repeat(10)
    on, off = scores(head, world.views(classes)), scores(head, world.background(200))
    assert on.argmax(dim=1).tolist() == classes.tolist()
    assert 0 <= off.min() <= off.max() < on.amax(dim=1).min() <= on.max() <= 1


@every_head
@pytest.mark.parametrize(
    ("objects", "frames", "noise"),
    [(1, 1, 0.3), (1, 100, 0.0), (4, 1, 0.3), (4, 12, 0.3)],
    ids=["one frame", "identical frames", "one shot", "several"],
)
def test_learns(kind, world, objects, frames, noise):
    head = kind.train(world.examples(objects, frames, noise=noise), HeadSettings())
    assert_has_learnt(head, world, objects)


@every_head
def test_learns_without_any_negative(kind, world):
    head = kind.train(world.examples(2, 3, negatives=0), HeadSettings())
    assert scores(head, world.objects[:2]).argmax(dim=1).tolist() == [0, 1]


@every_head
def test_refines_boxes_and_survives_as_tensors(kind, world):
    world.objects[1] = world.views(torch.tensor([0]))[0]  # twins, which are regularised least
    head = kind.train(world.examples(2, 20), HeadSettings())
    copy, classes = kind.from_tensors(head.tensors()), torch.tensor([0, 1])
    features = world.views(classes)
    torch.testing.assert_close(scores(copy, features), scores(head, features))
    torch.testing.assert_close(copy.offsets(features, classes)[1], world.shift, atol=0.05, rtol=0)


@every_head
def test_the_regions_that_weigh_most_decide_the_refinement(kind, world):
    examples = world.examples(1, 20)
    whole = replace(
        examples.refinements, offsets=torch.zeros(20, 4), weights=torch.full((20,), 1.9)
    )
    parts = replace(whole, offsets=torch.full((20, 4), 0.5), weights=torch.full((20,), 0.1))
    head = kind.train(replace(examples, refinements=whole.join([whole, parts])), HeadSettings())
    assert head.offsets(whole.features, whole.classes).abs().max() < 0.04


@every_head
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
def test_cuda_trains_as_the_cpu_does(kind, world):
    examples, features = world.examples(4, 12), world.views(torch.arange(4))
    parts = ("exemplars", "pseudo_labelled", "negatives", "refinements", "supports")
    moved = replace(examples, **{part: getattr(examples, part).to("cuda") for part in parts})
    on_gpu = scores(kind.train(moved, HeadSettings()), features.cuda())
    on_cpu = scores(kind.train(examples, HeadSettings()), features)
    torch.testing.assert_close(on_gpu.cpu(), on_cpu, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    "choice",
    [{"negatives": "random"}, {"negatives": "full_bootstrap"}, {"hold_out": True}, {"centres": 10}],
    ids=str,
)
def test_falkon_settings(world, choice):
    head = HEADS["falkon"].train(world.examples(2, 10, negatives=200), HeadSettings(**choice))
    assert_has_learnt(head, world, 2)


def test_bootstrap_finds_the_hard_negatives_that_a_sample_misses(world):
    examples = world.examples(1, 10, negatives=900)
    decoy = normalize(world.objects[:1] + 0.8 * world.objects[1:2])
    examples.negatives.features[-100:] = decoy
    training = Classifier(100, 0.8, 1e-5), examples.positives, examples.negatives
    assert bootstrap.random_background(*training, count=300)(decoy) > 0.5
    assert bootstrap.mini_bootstrap(*training, iterations=3, batch=300)(decoy) < 0.2


def test_it_is_their_ranks_and_not_their_rows_that_say_which_negatives_are_taken(world):
    examples = world.examples(1, 10, negatives=900)
    decoy = normalize(world.objects[:1] + 0.8 * world.objects[1:2])
    examples.negatives.features[-100:], examples.negatives.ranks[-100:] = decoy, -1
    training = Classifier(100, 0.8, 1e-5), examples.positives, examples.negatives
    assert bootstrap.random_background(*training, count=300)(decoy) < 0.2


def test_the_hold_out_is_the_end_of_each_sequence(world):
    assert sorted(hold_out.latest_frames(world.examples(2, 10).positives)) == [16, 17, 18, 19]


def test_the_hold_out_narrows_a_kernel_that_is_too_wide(world):
    examples, start = world.examples(1, 20, negatives=300), Classifier(100, 2.0, 1e-3)
    examples.positives.features[1::2] = world.views(torch.ones(10).long())  # its other side
    between = normalize(world.objects[:1] + world.objects[1:2])
    examples.negatives.features[::7] = normalize(between + 0.1 * world.background(43))
    assert hold_out.tuned(start, examples, similarity=0).sigma < start.sigma


def test_the_metric_shrinks_what_varies_within_an_object(world):
    world.objects[1] = world.views(torch.tensor([0]))[0]
    examples = world.examples(2, 20, noise=0.02)
    turn, other = world.objects[5], world.objects[6]
    examples.positives.features.add_(torch.linspace(-0.5, 0.5, 40)[:, None] * turn)
    metric = Metric.fit(examples.positives, examples.negatives, examples.layout, similarity=1)
    still, turned, changed = metric(world.objects[0] + 0.3 * torch.stack([0 * turn, turn, other]))
    assert (still - turned).norm() < 0.3 * (still - changed).norm()


def test_only_twins_are_similar(world):
    world.objects[1] = world.objects[0]
    twins = world.examples(3, 5)
    assert class_similarities(twins.positives, twins.layout).tolist() == [1, 1, 0]


def test_teaching_a_twin_takes_nothing_from_another_object(world):
    elsewhere = normalize(world.objects[:1] + 0.8 * world.background(1))
    world.objects[2] = world.objects[1]
    before, after = (
        HEADS["falkon"].train(world.examples(count, 10), HeadSettings()).scores(elsewhere, None)
        for count in (2, 3)
    )
    assert after[0, 0].item() == pytest.approx(before[0, 0].item(), rel=0.15)


def test_the_predictor_reads_the_reweighted_features(world):
    examples = world.examples(3, 1)
    predictor = Network(examples.layout, Variant()).predictor
    features, vectors, zeros = world.background(5), world.background(3), torch.zeros(5)
    one_by_one = [predictor(features * w, zeros, torch.ones(1, len(w))) for w in vectors]
    torch.testing.assert_close(predictor(features, zeros, vectors), torch.cat(one_by_one, dim=1))


@pytest.mark.parametrize(("masked", "cosine"), [(True, 1.0), (False, 0.7)])
def test_the_mask_tells_the_meta_model_where_to_look(world, masked, cosine):
    examples = world.examples(1, 1, noise=0)
    (vector,) = Network(examples.layout, Variant(masked=masked)).meta_model(examples.supports)
    assert (vector @ world.objects[0]).item() == pytest.approx(cosine, abs=0.1)


@pytest.mark.parametrize("variant", [Variant(), Variant(softmax=False), Variant(averaged=False)])
def test_base_weights_are_used_for_their_own_networks_only(world, tmp_path, monkeypatch, variant):
    monkeypatch.setattr(episodes, "BASE_TRAINING", replace(episodes.BASE_TRAINING, episodes=30))
    examples, path = world.examples(3, 5), tmp_path / "base.safetensors"
    path.write_bytes(episodes.train_base(examples, ("a", "b", "c"), variant))
    loaded = episodes.load_base(str(path), examples)
    assert loaded.variant == variant
    assert loaded.meta_model.up.weight.any()
    head = HEADS["reweighting"].train(examples, HeadSettings(base_weights=str(path)))
    assert_has_learnt(head, world, 3)
    with pytest.raises(FewshotError, match="other networks"):
        episodes.load_base(str(path), replace(examples, networks="others"))
    path.write_text("not weights")
    with pytest.raises(FewshotError, match="not a file of base weights"):
        episodes.load_base(str(path), examples)
