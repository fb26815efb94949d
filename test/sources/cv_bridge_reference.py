"""Run by test_cv_bridge.py under the system's Python: JSON requests in, messages and pixels out."""

import json
import sys

import numpy as np
from cv_bridge import CvBridge
from sensor_msgs.msg import Image

BRIDGE = CvBridge()


def answer(request):
    if "message" in request:
        message = Image(**request["message"] | {"data": bytes(request["message"]["data"])})
    else:
        pixels = np.array(request["pixels"], request["dtype"])
        write = BRIDGE.cv2_to_compressed_imgmsg if "compressed" in request else BRIDGE.cv2_to_imgmsg
        message = write(pixels, request["encoding"])
        if "swapped" in request:
            message.data, message.is_bigendian = pixels.byteswap().tobytes(), 1
    read = BRIDGE.compressed_imgmsg_to_cv2 if "compressed" in request else BRIDGE.imgmsg_to_cv2
    fields = {name: getattr(message, name) for name in message.__slots__ if name != "header"}
    return fields | {"data": list(message.data)}, read(message, request["to"]).tolist()


json.dump({name: answer(request) for name, request in json.load(sys.stdin).items()}, sys.stdout)
