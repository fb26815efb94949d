"""Teaches whatever is held before the camera, then says where the robot sees it.

python3 teach_client.py "red mug"
"""

import sys
from contextlib import suppress

import rclpy
from fewshot_detection_ros.srv import Teach
from rclpy.executors import ExternalShutdownException
from vision_msgs.msg import Detection2DArray


def show(message: Detection2DArray) -> None:
    for detection in message.detections:
        best, centre = detection.results[0].hypothesis, detection.bbox.center.position
        print(f"{best.class_id} ({best.score:.2f}) at {centre.x:.0f}, {centre.y:.0f}", flush=True)


def main(label: str) -> None:
    rclpy.init()
    node = rclpy.create_node("teach_client")
    teach = node.create_client(Teach, "teach")
    if not teach.wait_for_service(timeout_sec=60):
        sys.exit("no learner is running")

    print(f"Show me the {label}, and turn it slowly.", flush=True)
    answer = teach.call_async(Teach.Request(label=label))
    rclpy.spin_until_future_complete(node, answer)
    if not answer.result().success:
        sys.exit(answer.result().message)
    print(answer.result().message, flush=True)

    node.create_subscription(Detection2DArray, "detections", show, 10)
    rclpy.spin(node)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        main(sys.argv[1] if len(sys.argv) > 1 else "mug")
