"""`handheld` taught through the running nodes, then shown to `pipeline` at 30 Hz over DDS."""

import subprocess
import sys
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from fewshot_detection_ros.srv import Teach
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from benchmarks.common import cpu_share, seconds, table, until
from benchmarks.handheld_camera import RATE_HZ, live_pipeline, on_the_object, paced, to_and_fro
from benchmarks.rig import started
from fewshot_detection_ros.sources.messages import stamp_ns as stamp_of

ROUNDS = 10  # of the 171 test frames, to and fro; a few would depend on which the networks get
WARM_UP_FRAMES = 60
IDLE_S, STILL_S = 5, 20
ARRIVALS = 9
NOISE = 3  # grey levels, as a Kinect has


def peak_memory_gb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def stream(camera, answers, rounds=ROUNDS):
    """Each frame shown after the warm-up, with the delay and detections of its first answer."""
    count = WARM_UP_FRAMES + rounds * len(camera.test_frames)
    frames = islice(to_and_fro(camera.test_frames), count)
    shown = [(camera.publish(frame), frame) for frame in paced(frames)]
    return matched(shown[WARM_UP_FRAMES:], answers)


def matched(shown, answers):
    until(lambda: answers and answers[-1][0] == shown[-1][0])
    first = {stamp_ns: answer for stamp_ns, *answer in reversed(answers)}
    return [(frame, first.get(stamp_ns)) for stamp_ns, frame in shown]


def shares(shown):
    """Of the frames, those that were answered, and those whose best box was on the object."""
    answered = [(frame, answer[-1]) for frame, answer in shown if answer]
    hits = sum(on_the_object(frame, found) for frame, found in answered)
    return f"{len(answered) / len(shown):.1%}", f"{hits / len(shown):.1%}"


def stream_during_lessons(camera, answers):
    """Only the frames that are sent while a lesson watches or trains."""
    frames, shown = paced(to_and_fro(camera.test_frames)), []
    for _ in range(2):
        lesson = camera.client.ask(Teach, "teach", label="can")
        while not lesson.done():
            frame = next(frames)
            shown.append((camera.publish(frame, with_depth=True), frame))
        camera.client.ask(Trigger, "undo")
    return matched(shown, answers)


def held_still(frame, covered=False):
    """One frame with fresh noise each time. Its object may be painted out."""
    image_rgb = frame.image_rgb.copy()
    if covered:
        x1, y1, x2, y2 = frame.objects.boxes_xyxy[0].astype(int) + np.array([-8, -8, 8, 8])
        image_rgb[y1:y2, x1:x2] = image_rgb[y1:y2, x1 - 1 : x1]
    noises = np.random.default_rng(0).normal(0, NOISE, (8, *image_rgb.shape))
    return cycle(
        [replace(frame, image_rgb=(image_rgb + n).clip(0, 255).astype("u1")) for n in noises]
    )


def show(camera, frames, duration_s):
    return [camera.publish(frame) for frame in paced(islice(frames, round(RATE_HZ * duration_s)))]


def arrival_in_passes(camera, answers):
    """From the first frame that shows the object to its first box, and a lone picture's time."""
    frame, arrivals_s, passes_s = camera.test_frames[20], [], []
    empty, full = held_still(frame, covered=True), held_still(frame)
    for number in range(ARRIVALS):
        show(camera, empty, 2 + 0.3 * number)
        arrived_ns = show(camera, full, 1.2)[0]
        stamp_ns, delay_s, _ = next(a for a in answers if a[0] >= arrived_ns and len(a[2]))
        arrivals_s.append((stamp_ns - arrived_ns) / 1e9 + delay_s)
        time.sleep(0.7)
        (lone,) = matched([(camera.publish(frame), frame)], answers)
        passes_s.append(lone[1][0])
    return median(arrivals_s), median(passes_s)


def main():
    with live_pipeline() as (process, camera):
        process = psutil.Process(process.pid)
        lesson_s = seconds(camera.teach, "can")
        idle = cpu_share(process, lambda: time.sleep(IDLE_S))
        unheard = cpu_share(process, lambda: show(camera, to_and_fro(camera.test_frames), IDLE_S))

        answers, shown = camera.answers(), []
        moving = cpu_share(process, lambda: shown.extend(stream(camera, answers)))
        still_frames = held_still(camera.test_frames[20])
        show(camera, still_frames, 1)
        still = cpu_share(process, lambda: show(camera, still_frames, STILL_S))
        arrival_s, pass_s = arrival_in_passes(camera, answers)
        with started([sys.executable, "-c", "while True: pass"], stderr=subprocess.DEVNULL):
            crowded = stream(camera, answers, ROUNDS // 2)
        teaching = stream_during_lessons(camera, answers)
        peak_gb = peak_memory_gb(process)

        masks = camera.client.listen(
            Image, "masks", keep=lambda m: (stamp_of(m.header), np.any(m.data))
        )
        camera.show_until(lambda: any(drawn for _, drawn in masks))  # their network has loaded
        masked = [answer for _, answer in stream(camera, masks, ROUNDS // 4)]
        masked_gb = peak_memory_gb(process)

    def row(name, frames):
        delays_ms = 1000 * np.percentile([answer[0] for _, answer in frames if answer], [50, 95])
        return [name, len(frames), *shares(frames), *(round(each) for each in delays_ms)]

    table(
        "`handheld` at 30 Hz through `pipeline`",
        ["", "Frames", "Answered", "Best box on the object", "Delay (ms)", "95th percentile"],
        [
            row("Alone", shown),
            row("During a lesson", teaching),
            row("With one core taken", crowded),
        ],
    )
    rows = [
        ["Lesson, from the call to the detector's new model", f"{lesson_s:.1f} s"],
        ["CPU with no camera", f"{idle:.1%} of a core"],
        ["CPU with a camera and no listener", f"{unheard:.0%}"],
        ["CPU with a listener: a moving scene, and a still one", f"{moving:.0%}, {still:.0%}"],
        [
            "From an object's coming into a still scene to its box",
            f"{1000 * arrival_s:.0f} ms, or {arrival_s / pass_s:.2f} passes",
        ],
        ["Frames with masks, with a listener on those", f"{np.mean(list(map(bool, masked))):.1%}"],
        ["Peak memory, and with masks", f"{peak_gb:.2f} GB, {masked_gb:.2f} GB"],
    ]
    table("The same `pipeline`", ["", "Measured"], rows)


if __name__ == "__main__":
    main()
