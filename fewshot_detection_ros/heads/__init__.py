"""The small part that is trained: from a region's features to scores and a better box."""

from fewshot_detection_ros.heads.falkon.head import FalkonHead
from fewshot_detection_ros.heads.interface import Head
from fewshot_detection_ros.heads.reweighting.head import ReweightingHead

HEADS: dict[str, type[Head]] = {"falkon": FalkonHead, "reweighting": ReweightingHead}
