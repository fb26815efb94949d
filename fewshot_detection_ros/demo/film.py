"""The demo's video: the camera's picture with the nodes' answers, and a panel that explains."""

from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.drawing import FONT, Colour, annotate, colour_of, draw_box
from fewshot_detection_ros.demo import photographs
from fewshot_detection_ros.demo.photographs import HEIGHT, WIDTH, Prop
from fewshot_detection_ros.demo.scoring import LessonTake, SceneTake, Score
from fewshot_detection_ros.demo.staging import RATE_HZ, Pose, paste
from fewshot_detection_ros.perception.depth.stereo import stereo_depth_m
from fewshot_detection_ros.sources.pictures import write_picture
from fewshot_detection_ros.sources.videos import VideoWriter

PANEL = 288
HEADER = 48
FOOTER = 32
MARGIN = 16
ROW = 80
INSET = (256, 192)
PAPER: Colour = (24, 26, 32)
BRIGHT: Colour = (240, 240, 240)
DIM: Colour = (150, 155, 168)
STAGED = f"Staged pictures, real nodes.  {photographs.CREDIT}"


def write_film(folder: Path, lessons: list[LessonTake], scenes: list[SceneTake]) -> Score:
    """Writes demo.mp4, and demo.jpg with one frame of each half. Gives the score that it shows."""
    props = [take.lesson.prop for take in lessons]
    score = Score([prop.label for prop in props])
    notes = dict.fromkeys(score.labels, "not taught yet")
    stills = []
    with closing(VideoWriter(folder / "demo.mp4", RATE_HZ)) as video:
        for lesson in lessons:
            notes[lesson.lesson.prop.label] = "watching..."
            for frame in range(len(lesson.teacher_boxes)):
                video.write(page := _lesson_page(lesson, frame, props, notes))
                if lesson is lessons[0] and frame == len(lesson.teacher_boxes) // 2:
                    stills.append(page)
            notes[lesson.lesson.prop.label] = f"learnt from {lesson.frames_used} frames"
        for scene in scenes:
            for frame in range(len(scene.detections)):
                video.write(page := _scene_page(scene, frame, props, score))
                if scene is scenes[0] and frame == len(scene.detections) // 2:
                    stills.append(page)
    write_picture(folder / "demo.jpg", np.hstack(stills))
    return score


def _lesson_page(take: LessonTake, frame: int, props: list[Prop], notes: dict[str, str]) -> Array:
    label = take.lesson.prop.label
    (left_rgb, right_rgb) = take.lesson.pair(frame)
    depth_rgb = _depth_picture(left_rgb, right_rgb)
    # stereo_box skips frames when it is busy, and its last box would stay on a screen too.
    heard = [boxes for boxes in take.teacher_boxes[: frame + 1] if boxes is not None]
    for box_xyxy in heard[-1].boxes_xyxy if heard else ():
        draw_box(left_rgb, box_xyxy, "stereo_box", colour_of(label))
    page = _page(f'Teach: "this is a {label}"', left_rgb, props, notes)
    x = WIDTH + MARGIN
    y = HEADER + HEIGHT - INSET[1]
    page[y : y + INSET[1], x : x + INSET[0]] = depth_rgb
    _write(page, "stereo depth", (x, y - 10), 0.5, DIM)
    return page


def _scene_page(take: SceneTake, frame: int, props: list[Prop], score: Score) -> Array:
    """Adds the frame to the score."""
    (picture, truth) = take.scene.view(frame)
    found = take.detections[frame]
    score.add(truth, found)
    notes = {label: f"found in {score.hit_rate(label):.0%}" for label in score.labels}
    picture = annotate(picture, found or Detections.empty())
    page = _page(f"Detect: new poses, new scene ({take.scene.name})", picture, props, notes)
    _row(page, len(props), take.scene.props[-1], "never taught", DIM)
    x = WIDTH + MARGIN
    y = HEADER + HEIGHT
    _write(page, f"hit rate {score.hit_rate():.0%}", (x, y - 44), 1.0, BRIGHT)
    _write(page, f"{score.wrong_boxes} wrong boxes in {score.frames} frames", (x, y - 12), 0.5, DIM)
    return page


def _page(title: str, picture: Array, props: list[Prop], notes: dict[str, str]) -> Array:
    page = cv2.copyMakeBorder(picture, HEADER, FOOTER, 0, PANEL, cv2.BORDER_CONSTANT, value=PAPER)
    _write(page, title, (MARGIN, 33), 0.8, BRIGHT)
    _write(page, STAGED, (MARGIN, len(page) - 11), 0.45, DIM)
    for index, prop in enumerate(props):
        _row(page, index, prop, notes[prop.label], colour_of(prop.label))
    return page


def _row(page: Array, index: int, prop: Prop, note: str, colour: Colour) -> None:
    x = WIDTH + MARGIN
    y = HEADER + index * ROW + ROW // 2
    paste(page, prop, Pose(x + 32, y, zoom=64 / prop.length_px, roll=0, yaw=0, light=1))
    _write(page, prop.label, (x + 80, y - 4), 0.7, colour)
    _write(page, note, (x + 80, y + 20), 0.48, DIM)


def _depth_picture(left_rgb: Array, right_rgb: Array) -> Array:
    """What stereo_box works out from this pair: near is bright, and unknown is black."""
    depth_m = stereo_depth_m(
        left_rgb, right_rgb, photographs.CAMERA, photographs.BASELINE_M, photographs.OFFSET_PX
    )
    nearness = np.nan_to_num(1.2 / cv2.resize(depth_m, INSET, interpolation=cv2.INTER_NEAREST))
    levels = (255 * nearness.clip(0, 1)).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]


def _write(page: Array, text: str, origin: tuple[int, int], size: float, colour: Colour) -> None:
    cv2.putText(page, text, origin, FONT, size, colour, 1 if size < 0.6 else 2, cv2.LINE_AA)
