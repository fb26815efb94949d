from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from fewshot_detection_ros.core.boxes import Detections, iou
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception import tracking
from fewshot_detection_ros.perception.tracking import Tracker
from fewshot_detection_ros.perception.tracking.following import Follower


def texture(seed, width, height, grain):
    coarse = np.random.default_rng(seed).integers(0, 256, (height // grain, width // grain, 3))
    return cv2.resize(coarse.astype(np.uint8), (width, height))


ROOM, TOY = texture(0, 480, 360, 16), texture(1, 60, 60, 8)


def at(x, y=150, side=60):
    return np.array([x, y, x + side, y + side])


def scene(*boxes):
    padded = cv2.copyMakeBorder(ROOM, 0, 200, 0, 200, cv2.BORDER_CONSTANT)
    for x1, y1, x2, y2 in boxes:
        padded[y1:y2, x1:x2] = cv2.resize(TOY, (x2 - x1, y2 - y1))
    return padded[:360, :480]


def toys(*boxes):
    return Detections.of(boxes, ["toy"] * len(boxes))


def are_on(found_xyxy, *boxes, least=0.8):
    overlaps = iou(np.reshape(found_xyxy, (-1, 4)), np.array(boxes))
    return len(overlaps) == len(boxes) and (overlaps.diagonal() > least).all()


def started(*boxes):
    tracker = Tracker()
    tracker.update(tracker.advance(scene(*boxes)), toys(*boxes))
    return tracker


def test_nothing_is_reported_before_the_first_result():
    tracker = Tracker()
    assert not tracker.detections()
    assert [tracker.advance(ROOM) for _ in range(2)] == [0, 1]
    assert not tracker.detections()
    with pytest.raises(ValueError, match="no frame 2"):
        tracker.update(2, toys())


def test_a_result_for_the_present_frame_is_given_back_unchanged_with_ids():
    random = np.random.default_rng(0)
    corners = random.uniform(-50, 1900, (100, 2))
    boxes = np.hstack([corners, corners + random.uniform(0, 400, (100, 2))])
    given = Detections.of(boxes, random.choice(["a", "茶碗"], 100), random.random(100))
    tracker = started(at(10))
    tracker.update(tracker.advance(cv2.resize(ROOM, (1920, 1080))), given)
    found = tracker.detections()
    for name in ("boxes_xyxy", "labels", "scores"):
        np.testing.assert_array_equal(getattr(found, name), getattr(given, name))
    assert len(set(found.track_ids)) == 100


def test_a_late_result_is_moved_to_the_present_and_carried_on():
    tracker = Tracker()
    for frame in range(45):
        tracker.advance(scene(at(20 + 8 * frame)))
        if frame == 30:
            tracker.update(0, toys(at(20)))
        if frame >= 30:
            assert are_on(tracker.detections().boxes_xyxy, at(20 + 8 * frame))


def test_the_box_grows_with_its_object():
    tracker = started(at(150))
    for step in range(1, 21):
        tracker.advance(scene(box := at(150 - step, 150 - step, 60 + 2 * step)))
    assert are_on(tracker.detections().boxes_xyxy, box, least=0.7)


def test_two_objects_with_one_label_keep_their_ids_as_they_pass():
    def both(frame):
        return at(40 + 8 * frame, 90), at(360 - 8 * frame, 190)

    tracker = started(*both(0))
    upper, lower = tracker.detections().track_ids
    assert upper != lower
    for frame in range(1, 41):
        tracker.advance(scene(*both(frame)))
        if frame % 10 == 0:
            tracker.update(frame - 9, toys(*both(frame - 9)[::-1]))
            found = tracker.detections()
            assert are_on(found.boxes_xyxy[::-1], *both(frame))
            assert list(found.track_ids) == [lower, upper]


@pytest.mark.parametrize("monochrome", [False, True])
@pytest.mark.parametrize(
    "later",
    [[ROOM], [texture(2, 480, 360, 16)], [0 * ROOM], [scene(at(x)) for x in range(360, 500, 10)]],
    ids=["taken away", "another room", "dark", "out of view"],
)
def test_a_box_goes_when_its_object_goes(later, monochrome):
    def seen(picture):
        return picture[..., [1, 1, 1]] if monochrome else picture

    tracker = Tracker()
    tracker.update(tracker.advance(seen(scene(at(350)))), toys(at(350)))
    for picture in later + later[-1:] * 5:
        tracker.advance(seen(picture))
    assert not tracker.detections()


def test_a_briefly_hidden_object_comes_back_with_its_id():
    tracker = started(at(100))
    [before] = tracker.detections().track_ids
    for picture in ROOM, ROOM, scene(at(120)):
        tracker.advance(picture)
    assert are_on(tracker.detections().boxes_xyxy, at(120))
    assert list(tracker.detections().track_ids) == [before]


@pytest.mark.parametrize(
    ("misses", "pass_s", "same_id"),
    [(3, 2.0, True), (6, 0.4, False), (30, 0.03, True), (60, 0.03, False)],
)
def test_the_networks_have_the_last_word_and_ids_outlast_a_miss(misses, pass_s, same_id):
    tracker = started(at(100))
    [before] = tracker.detections().track_ids
    for count in range(1, misses + 1):
        tracker.update(tracker.advance(scene(at(100)), count * pass_s), toys())
        assert not tracker.detections()
    tracker.update(tracker.advance(scene(at(100)), (misses + 1) * pass_s), toys(at(100)))
    assert (tracker.detections().track_ids[0] == before) == same_id


@pytest.mark.parametrize(
    ("speed", "passes", "reported"),
    [
        (5, "seen seen missed", 1),
        (5, "seen seen missed missed missed", 1),
        (5, "seen seen missed missed missed missed", 0),
        (5, "seen missed", 0),
        (5, "seen seen renamed", 1),
        (0, "seen seen missed", 0),
    ],
)
def test_half_a_second_of_misses_is_excused_in_a_moving_object_that_was_seen_twice(
    speed, passes, reported
):
    tracker = Tracker()
    for number, outcome in enumerate(passes.split()):
        boxes = [at(50 + speed * (4 * number + frame)) for frame in range(4)]
        first, *_ = [tracker.advance(scene(box)) for box in boxes]
        found = toys() if outcome == "missed" else Detections.of(boxes[0], [outcome])
        tracker.update(first, found)
    assert len(tracker.detections()) == reported


def test_a_crowd_moves_with_the_camera():
    room = texture(2, 800, 480, 8)
    boxes = np.array([at(x, y, 40) for x in range(100, 600, 60) for y in range(20, 440, 100)])
    tracker = Tracker()
    tracker.update(tracker.advance(room[:, :640]), toys(*boxes))
    for shift in range(5, 65, 5):
        tracker.advance(room[:, shift : shift + 640])
    assert len(boxes) > 3 * tracking.MAX_FILTER_TRACKS
    assert are_on(tracker.detections().boxes_xyxy, *(boxes - (60, 0, 60, 0)))


def test_an_older_result_does_not_replace_a_newer():
    tracker = started(at(100))
    tracker.update(tracker.advance(scene(at(100))), toys(at(100)))
    tracker.update(0, toys())
    assert len(tracker.detections()) == 1


def test_a_still_object_has_a_still_box_in_a_noisy_picture():
    tracker, random = started(at(100)), np.random.default_rng(0)
    for _ in range(5):
        noise = random.normal(0, 4, ROOM.shape)
        tracker.advance((scene(at(100)) + noise).clip(0, 255).astype(np.uint8))
    np.testing.assert_array_equal(tracker.detections().boxes_xyxy, [at(100)])


def test_the_picture_may_change_size():
    tracker = started(at(100))
    for frame, (across, down) in enumerate([(2, 2), (0.5, 0.5), (4, 3), (1, 1)]):
        box = at(104 + 4 * frame)
        tracker.advance(cv2.resize(scene(box), None, fx=across, fy=down))
        assert are_on(tracker.detections().boxes_xyxy, box * (across, down, across, down))


def test_few_frames_are_kept_and_a_result_from_before_them_still_counts(monkeypatch):
    monkeypatch.setattr(tracking, "HISTORY_FRAMES", 3)
    tracker = Tracker()
    for frame in range(10):
        tracker.advance(scene(at(100 + 4 * frame)))
    assert len(tracker._history) == 3
    tracker.update(0, toys(at(100)), scene(at(100)))
    assert are_on(tracker.detections().boxes_xyxy, at(136))


def test_results_may_arrive_from_another_thread():
    tracker = Tracker()
    with ThreadPoolExecutor(1) as networks:
        updates = []
        for frame in range(60):
            tracker.advance(scene(at(20 + 5 * frame)))
            if frame % 10 == 9:
                updates.append(networks.submit(tracker.update, frame - 9, toys(at(5 * frame - 25))))
    assert [list(update.result().track_ids) for update in updates] == [[1]] * 6
    assert are_on(tracker.detections().boxes_xyxy, at(315))
    assert list(tracker.detections().track_ids) == [1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("box", [(5, 5, 5, 5), (0, 0, 480, 360), (0, 9, 480, 10), (900, 0, 950, 9)])
def test_odd_boxes_and_pictures_do_no_harm(box):
    tracker = Tracker()
    tracker.update(tracker.advance(ROOM), toys(box))
    for picture in np.roll(ROOM, 3, axis=0), ROOM[:1, :1], ROOM:
        tracker.advance(picture)
        assert np.isfinite(tracker.detections().boxes_xyxy).all()


def test_a_follower_keeps_up_in_a_large_picture():
    def large(box):
        return cv2.resize(scene(box), None, fx=3, fy=3)

    follower = Follower(large(at(20)), 3 * at(20))
    for x in range(35, 400, 15):
        assert are_on(follower.advance(large(at(x))), 3 * at(x))


def test_a_follower_gives_nothing_while_the_object_is_away_and_finds_it_elsewhere():
    follower = Follower(scene(at(20, 20)), at(20, 20))
    assert all(follower.advance(ROOM) is None for _ in range(5))
    *_, last = (follower.advance(scene(at(390, 280))) for _ in range(3))
    assert are_on(last, at(390, 280))


@pytest.mark.parametrize("box", [(5, 5, 5, 50), (500, 0, 600, 50), (np.nan, 0, 50, 50)])
def test_a_follower_needs_a_box_in_the_picture(box):
    with pytest.raises(FewshotError, match="none of the 480x360 picture"):
        Follower(ROOM, np.array(box))
