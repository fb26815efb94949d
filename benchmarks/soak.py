"""A long run of `pipeline` at 30 Hz, with lessons and forgetting: does memory or delay grow?"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
from fewshot_detection_ros.srv import Forget, Teach

from benchmarks.common import table
from benchmarks.handheld_camera import live_pipeline, paced, to_and_fro

PERIODS = 5  # the first is the warm-up
REST_S = 15  # after each lesson, and after each forgetting


def teach_and_forget(client, end):
    """Gives the number of lessons. Any failure ends the benchmark."""
    lessons = 0
    while time.monotonic() < end:
        for kind, name in ((Teach, "teach"), (Forget, "forget")):
            answer = client.call(kind, name, label=f"object {lessons}")
            if not answer.success:
                raise RuntimeError(answer.message)
            time.sleep(np.clip(end - time.monotonic(), 0, REST_S))
        lessons += 1
    return lessons


def period(camera, process, frames, answers, seconds):
    """The share of frames answered, the delay's median and 95th percentile, and median memory."""
    end, stamps, resident = time.monotonic() + seconds, set(), []
    answers.clear()
    while time.monotonic() < end:
        stamps.add(camera.publish(next(frames), with_depth=True))
        if len(stamps) % 30 == 1:
            resident.append(process.memory_info().rss)
    delays_s = {stamp: delay_s for stamp, delay_s, _ in answers[::-1] if stamp in stamps}
    median_ms, high_ms = 1000 * np.percentile([*delays_s.values()] or [np.nan], [50, 95])
    return len(delays_s) / len(stamps), median_ms, high_ms, np.median(resident) / 1e6


def main(minutes=20.0):
    with live_pipeline() as (process, camera), ThreadPoolExecutor(1) as teacher:
        process = psutil.Process(process.pid)
        camera.teach("can")
        answers, frames = camera.answers(), paced(to_and_fro(camera.lesson_frames))
        lessons = teacher.submit(teach_and_forget, camera.client, time.monotonic() + 60 * minutes)
        periods = [
            period(camera, process, frames, answers, 60 * minutes / PERIODS) for _ in range(PERIODS)
        ]
        camera.show_until(lessons.done)

    rows = [
        [f"{minutes * (n + 1) / PERIODS:g}", f"{share:.1%}", *(f"{value:.0f}" for value in values)]
        for n, (share, *values) in enumerate(periods)
    ]
    columns = ["Up to minute", "Answered", "Median delay, ms", "95th percentile, ms", "Memory, MB"]
    table(f"{minutes:g} minutes at 30 Hz, with {lessons.result()} lessons", columns, rows)
    (_, first_ms, _, first_mb), (_, last_ms, _, last_mb) = periods[1], periods[-1]
    drift = [[f"{last_mb / first_mb - 1:+.1%}", f"{last_ms - first_ms:+.1f} ms"]]
    table("From the first period after warm-up to the last", ["Memory", "Median delay"], drift)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20.0)
    main(parser.parse_args().minutes)
