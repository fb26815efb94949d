"""The demo from start to end: start the nodes, teach, test, and film what they answered."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from fewshot_detection_ros.demo import photographs
from fewshot_detection_ros.demo.director import Director
from fewshot_detection_ros.demo.film import write_film
from fewshot_detection_ros.demo.processes import keep_dds_on_loopback, ros_arguments, running
from fewshot_detection_ros.demo.scoring import Score
from fewshot_detection_ros.demo.staging import RATE_HZ, Scene, StagedLesson
from fewshot_detection_ros.nodes.demo_teacher import demo_teacher

logger = logging.getLogger(__name__)


def run_demo(folder: Path, parameters: Mapping[str, object], short: bool) -> Score:
    """Leaves demo.mp4, demo.jpg and nodes.log in `folder`. `parameters` go to the nodes."""
    lesson_frames, scene_count, scene_s = (4, 1, 3) if short else (12, 3, 8)
    taught = photographs.taught_props()
    untaught = photographs.untaught_props()
    lessons = [StagedLesson(prop, photographs.workshop()) for prop in taught]
    scenes = [
        Scene(name, backdrop, [*taught, untaught[index % len(untaught)]], phase=0.4 + 1.9 * index)
        for index, (name, backdrop) in enumerate(photographs.backdrops().items())
    ][:scene_count]

    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "nodes.log"
    namespace = f"/demo_{os.getpid()}"
    rig = photographs.CAMERA, photographs.BASELINE_M, photographs.OFFSET_PX
    keep_dds_on_loopback()
    with (
        TemporaryDirectory(prefix="fewshot_demo_") as memory,
        running(
            "pipeline", namespace, {**parameters, "source": "stereo", "memory": memory}, log
        ) as nodes,
        demo_teacher(ros_arguments(namespace), *rig) as teacher,
    ):
        director = Director(teacher, nodes, log)
        logger.info("Starting the nodes. The first run downloads and prepares their networks.")
        director.wait_for_nodes()
        lesson_takes = []
        scene_takes = []
        for lesson in lessons:
            logger.info("Showing the %s to the stereo camera", lesson.prop.label)
            lesson_takes.append(director.teach(lesson, lesson_frames))
        for scene in scenes:
            logger.info("Testing in a new scene: %s", scene.name)
            scene_takes.append(director.test(scene, scene_s * RATE_HZ))

    logger.info("Writing the video")
    return write_film(folder, lesson_takes, scene_takes)
