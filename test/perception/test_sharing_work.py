"""What spares the networks work, and what shares them out."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import torch
from painted import PaintedNetworks, cell, picture

from benchmarks.common import until
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.perception.networks.batcher import Batcher
from fewshot_detection_ros.perception.networks.offline import ReadAhead
from fewshot_detection_ros.streaming.frame_cache import FrameCache
from fewshot_detection_ros.streaming.thumbnail import Thumbnail


def frame(seed, **cells):
    """640 pixels wide, with a camera's noise."""
    clean = picture(0, **cells).repeat(3, axis=0).repeat(3, axis=1)
    return (clean + np.random.default_rng(seed).normal(0, 6, clean.shape)).clip(0, 255).astype("u1")


def test_a_bolt_in_a_large_picture_is_a_change_and_slow_ones_add_up():
    table = np.full((1080, 1920, 3), 100, np.uint8)
    bolt = table.copy()
    bolt[500:530, 907:919] = 160
    assert not Thumbnail(bolt).is_like(Thumbnail(table))
    assert Thumbnail(bolt).is_like(Thumbnail(table), np.array([0, 0, 800, 1080]))

    networks, last = PaintedNetworks(), None
    for level in range(0, 50, 5):
        last = FrameCache(networks, last)
        last(table + level)
    assert networks.passes == 4


def test_a_webcam_s_blotches_of_hue_are_no_change_and_a_red_thing_is():
    table = np.full((480, 640, 3), 100, np.uint8)
    blotched, with_a_cap = table.copy(), table.copy()
    blotched[80:96, 80:96] = 94, 100, 114
    with_a_cap[80:96, 80:96] = 140, 80, 100  # as bright as the table
    assert Thumbnail(blotched).is_like(Thumbnail(table))
    assert not Thumbnail(with_a_cap).is_like(Thumbnail(table))


def test_only_what_has_changed_is_described_again(monkeypatch):
    networks, cropped = PaintedNetworks(), []
    describe = networks.describe_crops
    monkeypatch.setattr(networks, "describe_crops", lambda b: cropped.append(len(b)) or describe(b))

    def look(last, image_rgb, jitter=0):
        reuse = FrameCache(networks, last)
        for tile in (image_rgb, image_rgb[:, :288], image_rgb[:, 288:]):
            reuse(tile)
        boxed = [(image_rgb, 3.0 * np.array(cell(n)) + jitter) for n in (7, 10)]
        assert (reuse.describe_crops(boxed) * describe(boxed)).sum(dim=1).min() > 0.95
        return reuse

    first = look(None, frame(1, mug=7, ball=10))
    second = look(first, frame(2, mug=7, ball=10), jitter=1)
    assert (networks.passes, cropped) == (3, [2, 0])
    look(second, frame(3, mug=7, book=10))
    assert (networks.passes, cropped) == (5, [2, 0, 1])


def test_a_still_picture_s_tiles_take_batcher_to_be_looked_at_again():
    image_rgb, reuse, passes = frame(0, mug=7), None, []
    parts = [image_rgb, *(image_rgb[:, x : x + 192] for x in (0, 192, 384))]
    networks = PaintedNetworks()
    for _ in range(5):
        reuse = FrameCache(networks, reuse)
        reuse.invalidate()
        passes.append(list(map(reuse, parts)))
    fresh = [[n for n in range(4) if new[n] is not old[n]] for old, new in pairwise(passes)]
    assert fresh == [[0, 1], [0, 2], [0, 3], [0, 1]]


def test_a_mask_is_made_again_only_if_its_object_changed_or_it_could_not_be_had():
    found, asked = Detections.of(3 * np.array([cell(7), cell(10)]), ["mug", "ball"]), []

    def segment(image_rgb, wanted):
        asked.append(list(wanted.labels))
        masks = [Mask(np.ones((9, 9), bool), int(box[0])) for box in wanted.boxes_xyxy]
        return wanted.with_masks(masks, image_rgb.shape) if len(asked) > 1 else wanted

    reuse, results = None, []
    for seed, other in enumerate(("ball", "ball", "book")):
        reuse = FrameCache(None, reuse)
        results.append(reuse.masked(frame(seed, mug=7, **{other: 10}), found, segment))
    assert asked == [["mug", "ball"], ["mug", "ball"], ["ball"]]
    assert results[0].cutouts is None
    assert [mask.left for mask in results[2].cutouts] == list(found.boxes_xyxy[:, 0])


def test_reading_ahead_gives_each_picture_its_own_regions_once():
    networks, pictures = PaintedNetworks(), [picture(n, mug=n)[: 128 - n // 3] for n in range(5)]
    ahead = ReadAhead(networks)
    described = [ahead(each).features for each in ahead.over(pictures, lambda each: each)]
    assert networks.passes == 5
    assert all(map(torch.equal, described, (networks(each).features for each in pictures)))


@pytest.mark.parametrize(
    ("batch", "calls"), [(1, ["a", "b", "C", "d", "e", "a"]), (2, ["a", "bd", "C", "ea"])]
)
def test_batcher_come_in_order_and_pictures_of_one_kind_go_together(batch, calls):
    batcher, made, go = Batcher(batch), [], threading.Event()

    def work(items):
        go.wait()
        made.append("".join(items))
        return [2 * item for item in items]

    def take(letter):
        return batcher.run(letter.isupper(), work, [letter])

    with ThreadPoolExecutor(6) as threads:
        taken = []
        for letter in "abCdea":
            taken.append(threads.submit(take, letter))
            until(lambda: len(batcher._queue) == len(taken))
        go.set()
    assert [each.result() for each in taken] == [[2 * letter] for letter in "abCdea"]
    assert made == calls


def test_a_failed_turn_reaches_its_caller_and_blocks_nobody():
    batcher = Batcher(2)
    with pytest.raises(ZeroDivisionError):
        batcher.run("", lambda items: [1 / each for each in items], [0])
    assert batcher.run("", lambda items: [1 / each for each in items], [2]) == [0.5]
