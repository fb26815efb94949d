"""Lessons from a real hand, with only a label given: what is stored, and what is then found."""

from array import array
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import suites
from benchmarks.common import DATA, table
from benchmarks.recordings import COLOUR_FRAME, Recording, millimetres, read_recording
from fewshot_detection_ros.core.boxes import Array, Detections, iou
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.files import apply_all, lessons_in
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.sources.bags import BagTopics
from fewshot_detection_ros.sources.videos import VideoWriter

Detect = Callable[[Array], Detections]
HEADER = ["Recording", "Stored boxes on the object", "Later frames: found", "Anything else named"]


def main() -> None:
    foam = read_recording(DATA / "foam_rgbd", "teach.json", "test.json")
    variants = {
        "As recorded": foam,
        "Mirrored": foam.mirrored(),
        "Reversed": foam[::-1],
        "Cropped, off centre": foam.cropped(0, 110, 500, 480),
        "Depth 30% farther": foam.with_depth_times(1.3),
    }
    rows = [_row(name, recording, from_bag) for name, recording in variants.items()]
    rows.append(_row("Unaligned depth", foam, lambda each: from_bag(each, "unaligned")))
    rows.append(_row("Colour alone", foam, lambda each: from_bag(each, None)))
    table("foam_rgbd, from a bag", HEADER, rows)
    table("Other lessons, from a file", ["Lesson", "Result"], _other_rows())
    with live_lessons() as live:
        rows = [_row(name, recording, live) for name, recording in variants.items()]
    table("foam_rgbd, through pipeline at 30 Hz", HEADER, rows)


def teach_file(learner: Learner, path: Path, label: str) -> str:
    """As `fewshot teach PATH --label LABEL`."""
    (outcome,) = apply_all(lessons_in(str(path), BagTopics(), label), learner)
    return outcome.message


@contextmanager
def from_bag(
    recording: Recording, depth: str | None = "aligned"
) -> Iterator[tuple[Memory, Detect]]:
    with suites.scratch_learner() as learner, TemporaryDirectory() as folder:
        teach_file(learner, recording.write_bag(Path(folder, "bag"), depth), "object")
        yield learner.memory, Detector(learner.networks, learner.model()).detect


@contextmanager
def live_lessons():
    """Gives what `from_bag` is, for one `pipeline` process that forgets each lesson afterwards."""
    from fewshot_detection_ros.srv import Detect, Forget

    from benchmarks.rig import Client, command_line, ros_context, started
    from fewshot_detection_ros.demo.processes import keep_dds_on_loopback
    from fewshot_detection_ros.nodes.conversions import image_message
    from fewshot_detection_ros.sources import messages

    def detect(image_rgb: Array) -> Detections:
        image = image_message(client.header(), image_rgb)
        return messages.detections(client.call(Detect, "detect", image=image).detections)

    @contextmanager
    def live(recording: Recording):
        answer = teach_live(client, recording, "object")
        if not answer.success:
            raise FewshotError(answer.message)
        client.wait_for_model(answer.model_version)
        yield Memory(memory), detect
        client.call(Forget, "forget", label="object")

    keep_dds_on_loopback()
    with (
        TemporaryDirectory() as memory,
        started(command_line("pipeline", "/benchmark", memory=memory)),
        ros_context() as context,
        Client(context, "/benchmark") as client,
    ):
        yield live


def teach_live(client, recording: Recording, label: str, **request):
    """Calls `teach`, and plays the recording to and fro at 30 Hz until it answers."""
    from fewshot_detection_ros.srv import Teach
    from sensor_msgs.msg import CameraInfo, Image

    from benchmarks.handheld_camera import paced, to_and_fro
    from fewshot_detection_ros.nodes.conversions import image_message

    topics = {"camera_info": CameraInfo, "image": Image, "depth": Image}
    infos, images, depths = (client.advertise(kind, topic) for topic, kind in topics.items())
    lens = recording.camera
    k = np.array([lens.fx, 0, lens.cx, 0, lens.fy, lens.cy, 0, 0, 1])
    answer = client.ask(Teach, "teach", label=label, **request)
    for shot in paced(to_and_fro(recording.shots)):
        if answer.done():
            break
        header = client.header()
        header.frame_id = COLOUR_FRAME
        infos.publish(CameraInfo(header=header, width=lens.width, height=lens.height, k=k))
        image = image_message(header, shot.image_rgb)
        images.publish(image)
        image.encoding, image.step = "16UC1", 2 * image.width
        image.data = array("B", millimetres(shot.depth_m).tobytes())
        depths.publish(image)
    for publisher in (infos, images, depths):
        client.destroy_publisher(publisher)
    return answer.result()


def _row(name: str, recording: Recording, taught: Callable) -> list[str]:
    """The boxes are those of a lesson on all of it; the rest follows one on its first third."""
    with taught(recording) as (memory, _):
        stored = _on_the_object(recording, memory)
    third = len(recording.shots) // 3
    found, others = [], []
    with taught(recording[:third]) as (_, detect):
        for shot in recording.shots[third:]:
            right = iou(detect(shot.image_rgb).boxes_xyxy, shot.truth.boxes_xyxy) >= 0.5
            found.append(right.any())
            others.append(not right.all())
    return [name, stored, f"{np.mean(found):.0%}", f"{np.mean(others):.0%}"]


def _on_the_object(recording: Recording, memory: Memory) -> str:
    overlaps = recording.stored_overlaps(memory)
    return f"{sum(overlap >= 0.5 for overlap in overlaps)} of {len(overlaps)}"


def _other_rows() -> Iterator[list[str]]:
    tabletop = read_recording(DATA / "tabletop_rgbd", "boxes.json", label="cube")
    with from_bag(tabletop) as (memory, _):
        yield ["tabletop_rgbd: stored boxes on the cube", _on_the_object(tabletop, memory)]

    idle = read_recording(DATA / "foam_rgbd", "idle.json")
    for name, depth in (("with depth", "aligned"), ("from colour alone", None)):
        try:
            with from_bag(idle, depth):
                result = "learnt"
        except FewshotError as error:
            result = f"refused: {str(error).partition(':')[0]}"
        yield [f"foam_rgbd with nothing held, {name}", result]

    lesson, test = suites.frames("handheld/teach.json"), suites.frames("handheld/test.json")
    yield ["handheld, mAP50 from all its boxes", f"{suites.map50(suites.taught(lesson), test):.1f}"]
    with suites.scratch_learner() as learner, TemporaryDirectory() as folder:
        with closing(VideoWriter(Path(folder, "can.mp4"))) as video:
            for frame in lesson:
                video.write(frame.image_rgb)
        teach_file(learner, Path(folder, "can.mp4"), "can")
        yield ["handheld, mAP50 from a video alone", f"{suites.map50(learner.model(), test):.1f}"]


if __name__ == "__main__":
    main()
