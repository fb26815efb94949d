"""Kills a learner with SIGKILL at random moments, and checks the memory after each.

The networks are tiny and random, which leaves most of the time to training and storing.
"""

import argparse
import hashlib
import json
import os
import signal
import sqlite3
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.common import table
from benchmarks.random_networks import write_checkpoints
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.service.edits import Forget, Rename
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.views import extract

LESSON_FRAMES = 4
MOST_OBJECTS = 3


def staged_frame(label, seed):
    """A patterned square before a patterned wall."""
    random = np.random.default_rng(seed)
    image_rgb = cv2.resize(random.integers(0, 256, (6, 8, 3), np.uint8), (128, 96))
    image_rgb[24:72, 40:88] = cv2.resize(random.integers(0, 256, (8, 8, 3), np.uint8), (48, 48))
    return Frame(image_rgb, Detections.of([40, 24, 88, 72], [label]))


def fingerprint(jpeg):
    return hashlib.sha256(jpeg).hexdigest()[:16]


def stored_state(memory):
    """The model's version, and each object's frames."""
    frames = {}
    with memory.reading() as contents:
        for frame in (frame for lesson in contents.history.lessons for frame in lesson.frames):
            for box in frame.boxes:
                frames.setdefault(box.label, []).append(fingerprint(contents.jpeg(frame)))
        return [contents.history.version, frames]


def keep_changing(learner, random, log):
    """Logs the state that each change should leave, before it, and "done" after it."""
    version, frames = stored_state(learner.memory)
    while True:
        version += 1
        label = f"object {version}"
        known = str(random.choice(list(frames) or [label]))
        kinds = ["teach", "more", "rename"] if len(frames) < MOST_OBJECTS else ["forget"]
        kind = random.choice(kinds) if frames else "teach"
        if kind == "forget":
            del frames[known]
            change = Forget(known, erase=True)
        elif kind == "rename":
            frames[label] = frames.pop(known)
            change = Rename(known, label)
        else:
            label = known if kind == "more" else label
            seeds = random.integers(2**32, size=LESSON_FRAMES)
            views = list(extract((staged_frame(label, seed) for seed in seeds), learner.networks))
            frames.setdefault(label, []).extend(fingerprint(view.jpeg) for view in views)
            change = Teach(views)
        print(json.dumps([version, frames]), file=log, flush=True)
        learner.apply(change)
        print('"done"', file=log, flush=True)


def kill_once(learner, seed):
    """The log of a forked learner, killed at some moment after its first change.

    The commit is too short to be hit by chance, so every other kill falls just after one begins.
    """
    random = np.random.default_rng(seed)
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            keep_changing(learner, random, os.fdopen(writer, "w"))
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader) as log:
        began = time.monotonic()
        lines = [log.readline(), log.readline()]
        if seed % 2:
            wait_for_writing(learner.memory)
            time.sleep(10 ** random.uniform(-4, -1))  # disks differ, so 0.1 to 100 ms
        else:
            time.sleep(random.uniform(0, 2) * (time.monotonic() - began))
        os.kill(child, signal.SIGKILL)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGKILL:
            sys.exit("the learner failed before it was killed")
        return [json.loads(line) for line in [*lines, *log] if line.endswith("\n")]


def wait_for_writing(memory):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError):
            if Path(f"{memory.path}-wal").stat().st_size:
                return
        time.sleep(1e-4)


def verdict(learner, log):
    state = stored_state(learner.memory)
    pending = log.pop() if log[-1] != "done" else None
    acknowledged = log[-2]
    if state not in (acknowledged, pending) or not is_sound(learner, *state):
        return "lost or damaged"
    if pending is None:
        return "between changes"
    return "in a change, all stored" if state == pending else "in a change, none stored"


def is_sound(learner, version, frames):
    """Whether the file is intact, and its model is the one for its frames and can detect."""
    with closing(sqlite3.connect(learner.memory.path)) as database:
        intact = database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with learner.memory.reading() as contents:
        has_model = contents.model() is not None
    model = learner.model()
    found = Detector(learner.networks, model).detect(staged_frame("", 0).image_rgb, threshold=0)
    fits = (model.version, set(model.labels)) == (version, set(frames))
    return intact and has_model and fits and bool(len(found)) == bool(frames)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills = parser.parse_args().kills
    torch.set_num_threads(1)  # a forked child has none of its parent's thread pools
    cv2.setNumThreads(0)
    with tempfile.TemporaryDirectory() as folder:
        regions, detail = write_checkpoints(Path(folder), tiny=True)
        networks = Networks.load(NetworkSettings("cpu", "fp32", str(regions), str(detail)))
        warm_up = Learner(Memory(Path(folder, "warm_up")), networks)
        warm_up.apply(Teach([staged_frame("warm-up", 0)]))  # so that no child has to
        learner = Learner(Memory(Path(folder, "memory")), networks)
        verdicts = Counter(verdict(learner, kill_once(learner, seed)) for seed in range(kills))
        changes = learner.memory.history().version
    names = (
        "between changes",
        "in a change, none stored",
        "in a change, all stored",
        "lost or damaged",
    )
    table(
        "kill -9 while teaching, renaming and forgetting",
        ["kills", "changes stored", *names],
        [[kills, changes, *(verdicts[name] for name in names)]],
    )
    sys.exit(1 if verdicts["lost or damaged"] else 0)


if __name__ == "__main__":
    main()
