"""The trainable heads, which map a region's features to class scores and a refined box."""

from fewshot_detection_ros.heads.falkon.head import FalkonHead
from fewshot_detection_ros.heads.interface import Head
from fewshot_detection_ros.heads.reweighting.head import ReweightingHead

HEADS: dict[str, type[Head]] = {"falkon": FalkonHead, "reweighting": ReweightingHead}
