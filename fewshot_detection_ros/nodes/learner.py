"""The `learner` node: turns requests and spoken commands into lessons, and publishes the model."""

from array import array
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rclpy.action import ActionServer, CancelResponse
from std_msgs.msg import String
from std_srvs.srv import Trigger
from vision_msgs.msg import BoundingBox2D, Detection2DArray

from fewshot_detection_ros.action import Demonstrate
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.learning.commands import Command
from fewshot_detection_ros.learning.memory import Memory
from fewshot_detection_ros.learning.watching import CORRECTION_FRAMES, Watch
from fewshot_detection_ros.limits import clean_label
from fewshot_detection_ros.msg import LearnerStatus, Model, TaughtObject
from fewshot_detection_ros.nodes.classroom import Classroom, Status
from fewshot_detection_ros.nodes.lessons import LiveLesson, checked_timeout_s, given_frames
from fewshot_detection_ros.nodes.managed import LATCHED, QUEUED, ManagedNode
from fewshot_detection_ros.nodes.parameters import declare
from fewshot_detection_ros.nodes.running import run
from fewshot_detection_ros.nodes.shared import shared_networks
from fewshot_detection_ros.settings import HeadSettings, LearningSettings, NetworkSettings
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.srv import Correct, Forget, ListObjects, Rename, Teach

if TYPE_CHECKING:
    from fewshot_detection_ros.learning import model
    from fewshot_detection_ros.learning.learner import Outcome

Fields = dict[str, Any]


class LearnerNode(ManagedNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("learner", **options)
        usual = Path(LearningSettings().memory)  # two robots on one computer must not share it
        own = usual.parent / self.get_namespace().lstrip("/") / usual.name
        self._learning = declare(self, LearningSettings, memory=str(own))
        self._head_settings = declare(self, HeadSettings)
        self._network_settings = declare(self, NetworkSettings)

    def configure(self) -> None:
        from fewshot_detection_ros.learning.learner import Learner

        self._memory = Memory(self._learning.memory)
        self._memory.model_version()  # a damaged memory is refused before the networks load
        networks = shared_networks(self._network_settings)
        self._device = networks.description
        self._models = self.publisher(Model, "model", LATCHED)
        self._statuses = self.publisher(LearnerStatus, "learner_status", LATCHED)
        self._classroom = Classroom(
            Learner(self._memory, networks, self._learning.head, self._head_settings),
            self._publish_model,
            self._publish_status,
            self.explain,
        )
        self.resources.callback(self._classroom.close)
        self._goal_lessons: dict[bytes, LiveLesson] = {}

        transport = self.settings.image_transport
        self._images = self.image_input("image", transport, self._classroom.add_image, QUEUED)
        self._boxes = self.input(Detection2DArray, "teacher_box", self._classroom.add_boxes)
        self.input(String, "command", self._on_command)
        self.service(Teach, "teach", self._teach)
        self.service(Correct, "correct", self._correct)
        self.service(Forget, "forget", self._forget)
        self.service(Rename, "rename", self._rename)
        self.service(Trigger, "undo", self._undo)
        self.service(ListObjects, "list_objects", self._list_objects)
        demonstrate = ActionServer(
            self,
            Demonstrate,
            "demonstrate",
            self._execute,
            cancel_callback=self._cancel,
            callback_group=self.concurrent,
        )
        self.resources.callback(demonstrate.destroy)

    def pause(self) -> None:
        self._classroom.dismiss("the learner is stopping")

    def tick(self) -> None:
        self._classroom.catch_up(self.complain)
        status = self._classroom.status
        self.health.report(
            [self._images.why_silent()] if self._images.silent else [],
            self.counts(),
            {"state": status.state, "model version": status.model_version, "device": self._device},
        )

    async def _teach(self, request: Teach.Request) -> Fields:
        return await self._learn(Command("teach", clean_label(request.label)), request)

    async def _correct(self, request: Correct.Request) -> Fields:
        request.frames = request.frames or CORRECTION_FRAMES
        named = request.label.strip()
        return await self._learn(
            Command("not", clean_label(named)) if named else Command("none"), request
        )

    async def _learn(self, command: Command, request: Any) -> Fields:
        if request.images or request.boxes:
            frames = given_frames(command.label, request.images, request.boxes)
            return _lesson_fields(await self.result_of(self._classroom.submit(command, frames)))
        lesson = self._live_lesson(command, request)
        return _lesson_fields(await self.result_of(self._classroom.watch(command, lesson)))

    async def _forget(self, request: Forget.Request) -> Fields:
        work = self._classroom.submit(Command("forget", clean_label(request.label)))
        return {"message": (await self.result_of(work)).message}

    async def _rename(self, request: Rename.Request) -> Fields:
        work = self._classroom.rename(request.old_label, request.new_label)
        return {"message": (await self.result_of(work)).message}

    async def _undo(self, _: Trigger.Request) -> Fields:
        return {"message": (await self.result_of(self._classroom.submit(Command("undo")))).message}

    async def _list_objects(self, _: ListObjects.Request) -> Fields:
        objects = self._memory.objects()
        return {
            "objects": [TaughtObject(label=label, frames=n) for label, n in objects.items()],
            "model_version": self._memory.model_version(),
        }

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
        def report(watch: Watch) -> None:
            goal.publish_feedback(
                Demonstrate.Feedback(collected=watch.collected, wanted=watch.wanted)
            )

        if goal.is_cancel_requested:
            raise FewshotError("the lesson was cancelled; nothing was stored")
        command, box = Command("teach", clean_label(goal.request.label)), goal.request.first_box
        first_box = None if box == BoundingBox2D() else messages.box_xyxy(box)
        lesson = self._live_lesson(command, goal.request, first_box)
        self._goal_lessons[bytes(goal.goal_id.uuid)] = lesson
        return _lesson_fields(await self.result_of(self._classroom.watch(command, lesson, report)))

    def _cancel(self, goal: Any) -> CancelResponse:
        lesson = self._goal_lessons.get(bytes(goal.goal_id.uuid))
        in_time = lesson is None or lesson.abandon("the lesson was cancelled")
        return CancelResponse.ACCEPT if in_time else CancelResponse.REJECT

    def _on_command(self, said: String) -> None:
        self._classroom.hear(said.data, self._with_cause)

    def _live_lesson(self, command: Command, request: Any, first_box: Any = None) -> LiveLesson:
        timeout_s = checked_timeout_s(request.timeout)
        watch = Watch(command.label or None, request.frames, first_box, timeout_s)
        return LiveLesson(watch, timeout_s, self._with_cause)

    def _with_cause(self, missing: str) -> str:
        """Adds what the ROS graph can tell to the message of a lesson that got no frames."""
        for words, source in (("no images", self._images), ("no boxes", self._boxes)):
            if words in missing and (source.silent or not source.received):
                return f"{missing} ({source.why_silent()})"
        return missing

    def _publish_model(self, trained: "model.Model") -> None:
        data = array("B", trained.to_bytes())
        self._models.publish(Model(version=trained.version, labels=list(trained.labels), data=data))

    def _publish_status(self, status: Status) -> None:
        self._statuses.publish(LearnerStatus(**vars(status)))
        if status.message and status.success:
            self.get_logger().info(status.message)
        elif status.message:
            self.get_logger().warning(status.message)


def _lesson_fields(outcome: "Outcome") -> Fields:
    return {
        "message": outcome.message,
        "frames_used": outcome.frames_used,
        "model_version": outcome.model.version,
    }


def main() -> None:
    run(LearnerNode)
