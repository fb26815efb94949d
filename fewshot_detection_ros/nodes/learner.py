"""The `learner` node: turns requests and spoken commands into lessons, and publishes the model."""

import math
from array import array
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from rclpy.action import ActionServer, CancelResponse
from sensor_msgs.msg import Image
from std_msgs.msg import String
from vision_msgs.msg import BoundingBox2D, Detection2DArray

from fewshot_detection_ros.action import Demonstrate
from fewshot_detection_ros.core import settings
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.msg import LearnerStatus, LessonFeedback, Model
from fewshot_detection_ros.nodes.conversions import box_message, header_message, image_message
from fewshot_detection_ros.nodes.depth import DepthInput
from fewshot_detection_ros.nodes.managed import LATCHED, NEWEST, QUEUED, Fields, ManagedNode
from fewshot_detection_ros.nodes.parameters import declare, declare_with_memory
from fewshot_detection_ros.nodes.reading import ReadingServices
from fewshot_detection_ros.nodes.requests import CHANGES, given_frames
from fewshot_detection_ros.nodes.running import run, sole_server
from fewshot_detection_ros.nodes.settings import DepthSettings, KeepingSettings
from fewshot_detection_ros.perception.shared import shared_networks
from fewshot_detection_ros.service import teach
from fewshot_detection_ros.service.change import Change
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.live import LiveLearner
from fewshot_detection_ros.service.reader import MemoryReader
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.srv import Correct, Instruct, Locate, Teach
from fewshot_detection_ros.teaching.feedback import Feedback, Status
from fewshot_detection_ros.teaching.lesson import Clock, Lesson
from fewshot_detection_ros.teaching.sampling import Missing
from fewshot_detection_ros.teaching.session import Session

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.memory import model


class LearnerNode(ManagedNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("learner", **options)
        self._learning = declare_with_memory(self, settings.LearningSettings)
        self._keep_lessons = declare(self, KeepingSettings).keep_lessons
        self._head_settings = declare(self, settings.HeadSettings)
        self._network_settings = declare(self, settings.NetworkSettings)
        self._depth_settings = declare(self, DepthSettings)
        self._reach = declare(self, settings.ReachSettings)
        self._speech = declare(self, settings.SpeechSettings)

    def configure(self) -> None:
        self.resources.enter_context(sole_server(self, "teach"))
        memory = Memory(self._learning.memory)
        memory.history()  # a damaged memory is refused before the networks load
        if not self._keep_lessons:
            scratch = self.resources.enter_context(TemporaryDirectory(prefix="fewshot_"))
            self.get_logger().info(f"working on a copy of {memory.folder}")
            memory = memory.copy_to(scratch)
        networks = shared_networks(self._network_settings)
        self._device = networks.description
        self._warnings = networks.warnings
        self._models = self.publisher(Model, "model", LATCHED)
        self._statuses = self.publisher(LearnerStatus, "learner_status", LATCHED)
        self._teacher_images = self.publisher(Image, "teacher_image", NEWEST)
        self._feedbacks = self.publisher(LessonFeedback, "lesson_feedback", NEWEST)
        self._session = Session(Clock(), self._depth_settings.source == "colour", self._with_cause)
        learner = Learner(memory, networks, self._learning.head, self._head_settings, self._reach)
        self._learner = LiveLearner(learner, self._session, self, self._speech.wake_word)
        self.resources.callback(self._learner.close)
        self._goal_lessons: dict[bytes, Lesson] = {}
        self._subscribe()
        self._serve()
        ReadingServices(self, MemoryReader(learner))

    def _subscribe(self) -> None:
        transport = self.settings.image_transport
        self._sources = {
            "image": self.image_input("image", transport, self._on_image, QUEUED),
            "teacher_box": self.input(Detection2DArray, "teacher_box", self._session.add_boxes),
        }
        self._depth = None
        if self._depth_settings.source != "colour":
            self._depth = DepthInput(self, self._depth_settings, self._session.add_depth)
            self._sources["depth"] = self._depth.distance
        self.input(String, "command", self._on_command)
        self._locate = self.create_client(Locate, "locate")
        self.resources.callback(self.destroy_client, self._locate)

    def on_question(self, label: str) -> None:
        if not self._locate.service_is_ready():
            self._learner.say(False, f"no detector serves {self.resolve_service_name('locate')}")
            return
        asked = self._locate.call_async(Locate.Request(label=label, max_age=math.inf))
        asked.add_done_callback(
            lambda _: self._learner.say(asked.result().success, asked.result().message)
        )

    def _serve(self) -> None:
        for name, (kind, change_of) in CHANGES.items():
            self.service(kind, name, partial(self._apply, change_of))
        self.service(Teach, "teach", partial(self._teach, correction=False))
        self.service(Correct, "correct", partial(self._teach, correction=True))
        self.service(Instruct, "instruct", self._instruct)
        demonstrate = ActionServer(
            self,
            Demonstrate,
            "demonstrate",
            self._execute,
            cancel_callback=self._cancel,
            callback_group=self.concurrent,
        )
        self.servers.callback(demonstrate.destroy)

    def pause(self) -> None:
        self._learner.dismiss("the learner is stopping")

    def tick(self) -> None:
        self._learner.catch_up()
        status = self._learner.status
        images = self._sources["image"]
        problems = ([images.why_silent()] if images.silent else []) + self._warnings
        if self.count_publishers(self._statuses.topic_name) > 1:
            problems.append("another learner has this name, on another computer or just killed")
        self.health.report(
            problems,
            self.counts(),
            {"state": status.state, "model version": status.model_version, "device": self._device},
        )

    def _on_command(self, said: String) -> None:
        try:
            self._learner.hear(said.data)
        except FewshotError as error:
            self._learner.say(False, str(error))

    async def _instruct(self, request: Instruct.Request) -> Fields:
        self._learner.hear(request.sentence, called=True)
        return {}

    async def _apply(self, change_of: Callable[[Any], Change], request: Any) -> Fields:
        return vars(await self.result_of(self._learner.submit(change_of(request))))

    async def _teach(self, request: Any, correction: bool) -> Fields:
        label = "" if correction and not request.label.strip() else clean_label(request.label)
        if request.images or request.boxes:
            frames = given_frames(label, request.images, request.boxes)
            outcome = self._learner.submit(teach.Teach(frames, label, correction))
        else:
            watch = partial(self._learner.watch, correction=correction)
            _, outcome = watch(label, request.frames, request.timeout)
        return vars(await self.result_of(outcome))

    async def _execute(self, goal: Any) -> Demonstrate.Result:
        result = Demonstrate.Result(**await self.attempt(self._demonstrate, goal))
        self._goal_lessons.pop(bytes(goal.goal_id.uuid), None)
        if result.success:
            goal.succeed()
        elif goal.is_cancel_requested:
            goal.canceled()
        else:
            goal.abort()
        return result

    async def _demonstrate(self, goal: Any) -> Fields:
        def report() -> None:
            sampler = lesson.sampler
            goal.publish_feedback(
                Demonstrate.Feedback(collected=sampler.collected, wanted=sampler.wanted)
            )

        if goal.is_cancel_requested:
            raise FewshotError("the lesson was cancelled; nothing was stored")
        asked = goal.request
        box = None if asked.first_box == BoundingBox2D() else messages.box_xyxy(asked.first_box)
        label = clean_label(asked.label)
        lesson, outcome = self._learner.watch(label, asked.frames, asked.timeout, box)
        lesson.listeners.append(report)
        self._goal_lessons[bytes(goal.goal_id.uuid)] = lesson
        return vars(await self.result_of(outcome))

    def _cancel(self, goal: Any) -> CancelResponse:
        lesson = self._goal_lessons.get(bytes(goal.goal_id.uuid))
        in_time = lesson is None or lesson.abandon("the lesson was cancelled")
        return CancelResponse.ACCEPT if in_time else CancelResponse.REJECT

    def _on_image(self, image: Any) -> None:
        if self._depth:
            self._depth.add_image(image)
        self._session.add_image(image)

    def _with_cause(self, missing: Missing) -> str:
        """Adds what the ROS graph can tell to the message of a lesson that got no frames."""
        sources = [self._sources[topic] for topic in missing.topics if topic in self._sources]
        causes = [each.why_silent() for each in sources if each.silent or not each.received]
        return f"{missing.reason} ({causes[0]})" if causes else missing.reason

    def on_feedback(self, feedback: Feedback) -> None:
        header = header_message(feedback.sample.stamp_ns or 0, feedback.sample.frame_id)
        if self._teacher_images.get_subscription_count():
            self._teacher_images.publish(image_message(header, feedback.picture()))
        if self._feedbacks.get_subscription_count():
            message = LessonFeedback(
                label=feedback.label,
                image=image_message(header, feedback.sample.image_rgb),
                boxes=[] if feedback.box_xyxy is None else [box_message(feedback.box_xyxy)],
                collected=feedback.collected,
                wanted=feedback.wanted,
                hint=feedback.hint,
            )
            self._feedbacks.publish(message)

    def on_model(self, trained: "model.Model") -> None:
        data = array("B", trained.to_bytes())
        self._models.publish(Model(version=trained.version, labels=list(trained.labels), data=data))

    def on_status(self, status: Status) -> None:
        self._statuses.publish(LearnerStatus(**vars(status)))
        if status.message and status.success:
            self.get_logger().info(status.message)
        elif status.message:
            self.get_logger().warning(status.message)


def main() -> None:
    run(LearnerNode)
