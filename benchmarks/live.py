"""`handheld` taught through the running nodes, then shown to `pipeline` at 30 Hz over DDS."""

import time
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
from sensor_msgs.msg import Image

from benchmarks.common import cpu_share, table, until
from benchmarks.handheld_camera import live_pipeline, on_the_object, paced, to_and_fro
from fewshot_detection_ros.sources.messages import stamp_ns as stamp_of

ROUNDS = 20  # of the 171 test frames, to and fro; a few would depend on which the networks get
WARM_UP_FRAMES = 60
IDLE_S = 10


def peak_memory_gb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def stream(camera, answers, rounds=ROUNDS):
    """Each frame shown after the warm-up, with the delay and detections of its first answer."""
    count = WARM_UP_FRAMES + rounds * len(camera.test_frames)
    frames = islice(to_and_fro(camera.test_frames), count)
    shown = [(camera.publish(frame), frame) for frame in paced(frames)]
    until(lambda: answers and answers[-1][0] == shown[-1][0])
    first = {stamp_ns: answer for stamp_ns, *answer in reversed(answers)}
    return [(frame, first.get(stamp_ns)) for stamp_ns, frame in shown[WARM_UP_FRAMES:]]


def main():
    with live_pipeline() as (process, camera):
        process = psutil.Process(process.pid)
        began = time.monotonic()
        lesson = camera.teach("can")
        lesson_s = time.monotonic() - began

        def show_unheard():
            for frame in paced(camera.test_frames):
                camera.publish(frame)

        idle = cpu_share(process, lambda: time.sleep(IDLE_S))
        unheard = cpu_share(process, show_unheard)
        shown = stream(camera, camera.answers())
        peak_gb = peak_memory_gb(process)
        masks = camera.client.listen(Image, "masks", keep=lambda m: (stamp_of(m.header), True))
        camera.show_until(lambda: masks)  # their network has loaded
        masked = [answer for _, answer in stream(camera, masks, ROUNDS // 4)]
        masked_gb = peak_memory_gb(process)

    answered = [(frame, *answer) for frame, answer in shown if answer]
    hits = sum(on_the_object(frame, found) for frame, _, found in answered)
    median_ms, high_ms = 1000 * np.percentile([delay_s for _, delay_s, _ in answered], [50, 95])
    rows = [
        ["Lesson, from the call to the detector's new model", f"{lesson_s:.1f} s"],
        ["Frames that the lesson used", lesson.frames_used],
        ["Frames answered", f"{len(answered) / len(shown):.1%} of {len(shown)}"],
        ["Frames with the best box on the object (IoU 0.5)", f"{hits / len(shown):.1%}"],
        ["Delay from sending to the answer, median", f"{median_ms:.0f} ms"],
        ["Delay, 95th percentile", f"{high_ms:.0f} ms"],
        ["Peak memory", f"{peak_gb:.2f} GB"],
        ["Frames with masks, with a listener on those", f"{np.mean(list(map(bool, masked))):.1%}"],
        ["Peak memory then", f"{masked_gb:.2f} GB"],
        ["CPU with no camera", f"{idle:.1%} of a core"],
        ["CPU with a camera and no listener", f"{unheard:.1%} of a core"],
    ]
    table("`handheld` at 30 Hz through `pipeline`", ["", "Measured"], rows)


if __name__ == "__main__":
    main()
