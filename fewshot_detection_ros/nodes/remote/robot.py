"""`RemoteRobot`: the console's `Robot`, on a ROS graph."""

from contextlib import ExitStack, suppress
from dataclasses import asdict, fields
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, Point2D

from fewshot_detection_ros import srv
from fewshot_detection_ros.console.browsers import Browsers
from fewshot_detection_ros.console.robot import Report, Subscriptions
from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.msg import LearnerStatus, LessonFeedback
from fewshot_detection_ros.nodes.conversions import box_message, image_message
from fewshot_detection_ros.nodes.inputs import Input
from fewshot_detection_ros.nodes.managed import NEWEST, QUEUED, ManagedNode
from fewshot_detection_ros.nodes.remote.peers import Peer, RemoteMemory, RemoteQueue
from fewshot_detection_ros.nodes.remote.shots import ShotAssembler
from fewshot_detection_ros.service.change import Edit
from fewshot_detection_ros.service.edits import to_json
from fewshot_detection_ros.service.teach import NameBox
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.teaching.feedback import Feedback, Status
from fewshot_detection_ros.teaching.sampling import Sample

ADJUSTED = ["threshold", "keep_doubtful"]
STATUSES = QoSProfile(depth=50, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class RemoteRobot:
    """It subscribes only to what some browser has a use for."""

    def __init__(self, node: ManagedNode, browsers: Browsers) -> None:
        self._node = node
        self._browsers = browsers
        self._learner = Peer(node, "learner", "learner_status")
        self._detector = Peer(node, "detector", "vision_info")
        self.memory = RemoteMemory(self._learner)
        self.queue = RemoteQueue(self._detector)
        self._shots = ShotAssembler(browsers.show)
        self._images: Input | None = None
        self._wanted = Subscriptions()
        self._scopes: dict[str, ExitStack] = {}  # the subscriptions for each thing that is wanted
        node.resources.callback(lambda: self._subscribe(Subscriptions()))
        self._changed = node.create_guard_condition(lambda: self._subscribe(self._wanted))
        node.resources.callback(node.destroy_guard_condition, self._changed)
        node.input(LearnerStatus, "learner_status", self._on_status, STATUSES)

    def provide(self, wanted: Subscriptions) -> None:
        if wanted.reports and not self._wanted.reports:
            self._learner.look()
            self._detector.look()
        self._wanted = wanted
        self._changed.trigger()  # subscriptions are made on the node's own thread

    def report(self) -> Report:
        peers = [peer for peer in (self._learner, self._detector) if peer.present]
        troubled = [peer.diagnosis for peer in peers if peer.diagnosis.level != DiagnosticStatus.OK]
        images = self._images
        threshold = None
        keep_doubtful = 0
        with suppress(FewshotError):
            if self._detector.present:
                service = f"{self._detector.name}/get_parameters"
                given, most = self._detector.call(GetParameters, service, names=ADJUSTED).values
                threshold = given.double_value or float(given.integer_value)
                keep_doubtful = most.integer_value
        return Report(
            has_learner=self._learner.present,
            has_detector=self._detector.present,
            no_camera=images.why_silent() if images and images.silent else "",
            threshold=threshold,
            keep_doubtful=keep_doubtful,
            values={each.key: each.value for each in self._detector.diagnosis.values},
            warnings=list(dict.fromkeys(each.message for each in troubled)),
        )

    def adjust(self, name: str, value: float) -> None:
        if not self._detector.present:
            raise FewshotError("no detector is running")
        changes = [Parameter(name, value=value).to_parameter_msg()]
        service = f"{self._detector.name}/set_parameters"
        (result,) = self._detector.call(SetParameters, service, parameters=changes).results
        if not result.successful:
            raise FewshotError(result.reason)

    def pick(self, image_rgb: Array, point_xy: tuple[float, float]) -> Array:
        image = image_message(Header(), image_rgb)
        point = Point2D(x=point_xy[0], y=point_xy[1])
        picked = self._detector.call(srv.Pick, "pick", image=image, point=point)
        return messages.box_xyxy(picked.box)

    def teach(self, label: str) -> None:
        self._learner.call(srv.Teach, "teach", label=label)

    def instruct(self, sentence: str) -> None:
        self._learner.call(srv.Instruct, "instruct", sentence=sentence)

    def apply(self, change: Edit | NameBox) -> None:
        if isinstance(change, Edit):
            self._learner.call(srv.Edit, "edit", json=to_json(change))
            return
        self._learner.call(
            srv.NameBox,
            "name_box",
            image=image_message(Header(), change.image_rgb),
            box=box_message(change.box_xyxy),
            label=change.label,
            taken_for=change.taken_for,
            known=change.known,
            follow_from=[] if change.follow_from is None else [box_message(change.follow_from)],
        )

    def _subscribe(self, wanted: Subscriptions) -> None:
        for name, is_wanted in asdict(wanted).items():
            if is_wanted and name not in self._scopes:
                self._scopes[name] = ExitStack()
                self._subscribe_to(name, self._scopes[name])
            elif not is_wanted and name in self._scopes:
                self._scopes.pop(name).close()
        if not wanted.pictures:
            self._images = None
            self._shots.clear()

    def _subscribe_to(self, name: str, scope: ExitStack) -> None:
        node = self._node
        shots = self._shots
        if name == "reports":
            node.input(DiagnosticArray, "/diagnostics", self._on_diagnostics, QUEUED, scope)
            node.input(LessonFeedback, "lesson_feedback", self._on_feedback, NEWEST, scope)
        elif name == "pictures":
            transport = node.settings.image_transport
            self._images = node.image_input("image", transport, shots.add_image, NEWEST, scope)
        elif name == "detections":
            node.input(Detection2DArray, "detections", shots.add_detections, NEWEST, scope)
        else:
            node.input(Image, "masks", shots.add_masks, NEWEST, scope)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self._learner.hear(message.status)
        self._detector.hear(message.status)

    def _on_status(self, message: LearnerStatus) -> None:
        values: dict[str, Any] = {each.name: getattr(message, each.name) for each in fields(Status)}
        self._browsers.on_status(Status(**values))

    def _on_feedback(self, message: LessonFeedback) -> None:
        box_xyxy = messages.box_xyxy(message.boxes[0]) if message.boxes else None
        sample = Sample(encodings.image_rgb(message.image))
        progress = message.collected, message.wanted, message.hint
        self._browsers.on_feedback(Feedback(sample, message.label, box_xyxy, *progress))
