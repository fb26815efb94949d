"""What a topic's name says about its pictures."""

import re

OWN_PICTURES = ("debug_image", "teacher_image", "masks")  # which are never a camera's

_TRANSPORT = re.compile(r"/(compressed|compressedDepth|zstd)$")


def without_transport(topic: str) -> str:
    """The name of the raw topic, of which image_transport sends compressed copies."""
    return _TRANSPORT.sub("", topic)


def is_called(topic: str, name: str) -> bool:
    return topic.rpartition("/")[2] == name


def is_own_picture(topic: str) -> bool:
    return any(is_called(without_transport(topic), name) for name in OWN_PICTURES)
