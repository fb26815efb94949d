"""What the console's benchmark and tests share: Chromium, and a video as a ROS camera."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from benchmarks.common import repeating
from fewshot_detection_ros.sources.videos import Video

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}


@contextmanager
def chromium(camera=None, microphone=None):
    """Its camera plays an MJPEG file, and its microphone a WAV file."""
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-video-capture={camera}"] if camera else []
    flags += [f"--use-file-for-fake-audio-capture={microphone}%noloop"] if microphone else []
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


def publishing(client, path):
    """The video on `image`, over and over."""
    from sensor_msgs.msg import Image

    from fewshot_detection_ros.nodes.conversions import image_message

    video, images = Video(path), client.advertise(Image, "image")
    pictures = [frame.image_rgb for frame in video]

    def publish(number):
        images.publish(image_message(client.header(), pictures[number % len(pictures)]))

    return repeating(publish, 1 / video.rate_hz)
