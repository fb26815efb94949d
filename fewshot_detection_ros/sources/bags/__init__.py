"""Reads and writes bags in mcap, sqlite3 and ROS 1 form, without needing ROS."""

from fewshot_detection_ros.sources.bags.frames import DetectionsWriter, read_frames
from fewshot_detection_ros.sources.bags.reader import is_bag
from fewshot_detection_ros.sources.bags.topics import BagTopics

__all__ = ["BagTopics", "DetectionsWriter", "is_bag", "read_frames"]
