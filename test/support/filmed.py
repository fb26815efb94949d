"""A short film for the console: someone turns a cup, while a patch and a postcard hang still."""

import subprocess
from contextlib import closing

import numpy as np

from fewshot_detection_ros.demo import photographs
from fewshot_detection_ros.demo.staging import RATE_HZ, Pose, StagedLesson, paste
from fewshot_detection_ros.sources.videos import VideoWriter

FRAMES = 40


class Film:
    """`boxes` holds the still things' places."""

    def __init__(self, folder):
        cup, _, patch = photographs.taught_props()
        still = {"patch": (patch, 80, 90), "postcard": (photographs.untaught_props()[0], 90, 395)}
        lesson = StagedLesson(cup, photographs.workshop())
        self.path, self.boxes, self.pictures = folder / "film.mp4", {}, []
        for frame in range(FRAMES):
            picture = lesson.pair(2 * frame)[0]
            for label, (prop, x, y) in still.items():
                self.boxes[label] = paste(picture, prop, Pose(x, y, 0.7, roll=0, yaw=0, light=1))
            self.pictures.append(picture)
        self.cup_boxes = np.array([lesson.box_xyxy(2 * frame) for frame in range(FRAMES)])
        with closing(VideoWriter(self.path, RATE_HZ)) as video:
            for picture in self.pictures + self.pictures[::-1]:
                video.write(picture)


def synthesise(sentence, path):
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, sentence], check=True)
