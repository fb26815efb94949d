"""Draws the demo's video: the camera's picture with the nodes' answers, beside a side panel."""

from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.drawing import FONT, Colour, annotate, colour_of, draw_box
from fewshot_detection_ros.demo import photographs
from fewshot_detection_ros.demo.photographs import HEIGHT, WIDTH, Prop
from fewshot_detection_ros.demo.scoring import LessonRecord, SceneRecord, Score
from fewshot_detection_ros.demo.staging import RATE_HZ, Pose, paste
from fewshot_detection_ros.perception.depth.maps import stereo_depth_m
from fewshot_detection_ros.sources.pictures import write_picture
from fewshot_detection_ros.sources.videos import VideoWriter

PANEL_PX = 288
HEADER_PX = 48
FOOTER_PX = 32
MARGIN_PX = 16
PANEL_X = WIDTH + MARGIN_PX  # where the side panel's contents start
ROW_PX = 80
INSET_WH = (256, 192)
BACKGROUND: Colour = (24, 26, 32)
BRIGHT: Colour = (240, 240, 240)
DIM: Colour = (150, 155, 168)
CAPTION = f"Staged pictures, real nodes.  {photographs.CREDIT}"


def write_film(folder: Path, lessons: list[LessonRecord], scenes: list[SceneRecord]) -> Score:
    """Writes demo.mp4, and demo.jpg with one frame of each half. Returns the score shown."""
    props = [record.lesson.prop for record in lessons]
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


def _lesson_page(
    record: LessonRecord, frame: int, props: list[Prop], notes: dict[str, str]
) -> Array:
    label = record.lesson.prop.label
    left_rgb, right_rgb = record.lesson.pair(frame)
    depth_rgb = _depth_picture(left_rgb, right_rgb)
    # stereo_box skips frames when it is busy, and its last box would stay on a screen too.
    received = [boxes for boxes in record.teacher_boxes[: frame + 1] if boxes is not None]
    for box_xyxy in received[-1].boxes_xyxy if received else ():
        draw_box(left_rgb, box_xyxy, "stereo_box", colour_of(label))
    page = _page(f'Teach: "this is a {label}"', left_rgb, props, notes)
    y = HEADER_PX + HEIGHT - INSET_WH[1]
    page[y : y + INSET_WH[1], PANEL_X : PANEL_X + INSET_WH[0]] = depth_rgb
    _draw_text(page, "stereo depth", (PANEL_X, y - 10), 0.5, DIM)
    return page


def _scene_page(record: SceneRecord, frame: int, props: list[Prop], score: Score) -> Array:
    """Draws one frame of a test scene, and adds it to the score."""
    picture, truth = record.scene.view(frame)
    found = record.detections[frame]
    score.add(truth, found)
    notes = {label: f"found in {score.hit_rate(label):.0%}" for label in score.labels}
    picture = annotate(picture, found or Detections.empty())
    page = _page(f"Detect: new poses, new scene ({record.scene.name})", picture, props, notes)
    _draw_row(page, len(props), record.scene.props[-1], "never taught", DIM)
    y = HEADER_PX + HEIGHT
    mistakes = f"{score.wrong_boxes} wrong boxes in {score.frames} frames"
    _draw_text(page, f"hit rate {score.hit_rate():.0%}", (PANEL_X, y - 44), 1.0, BRIGHT)
    _draw_text(page, mistakes, (PANEL_X, y - 12), 0.5, DIM)
    return page


def _page(title: str, picture: Array, props: list[Prop], notes: dict[str, str]) -> Array:
    borders_px = HEADER_PX, FOOTER_PX, 0, PANEL_PX
    page = cv2.copyMakeBorder(picture, *borders_px, cv2.BORDER_CONSTANT, value=BACKGROUND)
    _draw_text(page, title, (MARGIN_PX, 33), 0.8, BRIGHT)
    _draw_text(page, CAPTION, (MARGIN_PX, len(page) - 11), 0.45, DIM)
    for index, prop in enumerate(props):
        _draw_row(page, index, prop, notes[prop.label], colour_of(prop.label))
    return page


def _draw_row(page: Array, index: int, prop: Prop, note: str, colour: Colour) -> None:
    y = HEADER_PX + index * ROW_PX + ROW_PX // 2
    paste(page, prop, Pose(PANEL_X + 32, y, zoom=64 / prop.length_px, roll=0, yaw=0, light=1))
    _draw_text(page, prop.label, (PANEL_X + 80, y - 4), 0.7, colour)
    _draw_text(page, note, (PANEL_X + 80, y + 20), 0.48, DIM)


def _depth_picture(left_rgb: Array, right_rgb: Array) -> Array:
    """Colours the depth that stereo_box gets from this pair: near is bright, unknown is black."""
    depth_m = stereo_depth_m(
        left_rgb, right_rgb, photographs.CAMERA, photographs.BASELINE_M, photographs.OFFSET_PX
    )
    nearness = np.nan_to_num(1.2 / cv2.resize(depth_m, INSET_WH, interpolation=cv2.INTER_NEAREST))
    levels = (255 * nearness.clip(0, 1)).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]


def _draw_text(page: Array, text: str, xy: tuple[int, int], size: float, colour: Colour) -> None:
    cv2.putText(page, text, xy, FONT, size, colour, 1 if size < 0.6 else 2, cv2.LINE_AA)
