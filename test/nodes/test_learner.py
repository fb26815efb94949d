import math
from pathlib import Path

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from fewshot_detection_ros.action import Demonstrate
from fewshot_detection_ros.msg import LearnerStatus, Model
from fewshot_detection_ros.srv import Correct, Forget, ListLessons, ListObjects, Rename, Teach
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.action import ActionClient
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import String
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2D, Detection2DArray

from benchmarks.common import until
from benchmarks.rig import Client
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.drawing import colour_of
from fewshot_detection_ros.core.errors import OutOfMemoryError
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.nodes.conversions import box_message
from fewshot_detection_ros.nodes.learner import LearnerNode
from fewshot_detection_ros.nodes.managed import LATCHED
from fewshot_detection_ros.service import teach
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.sources import encodings
from fewshot_detection_ros.sources.frames import Frame


@pytest.fixture
def learner(start):
    return start(LearnerNode)[0]


@pytest.fixture
def statuses(client, learner):
    every = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    heard = client.listen(LearnerStatus, "learner_status", every)
    return until(lambda: heard)


def taught(client):
    return sorted(each.label for each in client.call(ListObjects, "list_objects").objects)


def demonstrate(client, feedback, **fields):
    action = ActionClient(client, Demonstrate, "demonstrate")
    until(action.server_is_ready)
    goal = Demonstrate.Goal(**fields)
    return client.answer(action.send_goal_async(goal, lambda m: feedback.append(m.feedback)))


def test_lessons_are_published_and_outlive_the_node(start, learner, client, stage):
    labels = sorted(["../x", "<b>", "=1+1", "o'brien", "茶碗"])
    answers = [client.ask(Teach, "teach", **stage.request(x, n)) for n, x in enumerate(labels)]
    versions = [client.answer(each).model_version for each in answers]
    assert len(set(versions)) == len(labels)  # all were asked at once, and none was lost
    start.stop()
    start(LearnerNode)
    models = client.listen(Model, "model", LATCHED)
    until(lambda: models)
    assert (sorted(models[-1].labels), models[-1].version) == (labels, max(versions))


def test_forget_rename_correct_and_undo(learner, client, stage):
    stage.teach("mug")
    stage.teach("can", seed=1)
    assert client.call(Rename, "rename", old_label="can", new_label="tin").success
    assert client.call(Forget, "forget", label="mug").success
    assert "mug" in client.call(Forget, "forget", label="mug").message
    assert client.call(Correct, "correct", **stage.request("Tin", seed=2)).success
    assert client.call(Correct, "correct", images=[stage.image(seed=3)]).success
    stored = [(each.kind, each.labels) for each in client.call(ListLessons, "list_lessons").lessons]
    assert stored == [("lesson", ["tin"]), ("correction", ["tin"]), ("correction", [])]
    assert taught(client) == ["tin"]
    stage.teach("box", seed=4)
    assert client.call(Trigger, "undo").success
    assert taught(client) == ["tin"]


def test_bad_requests_are_explained_and_change_nothing(learner, client, stage):
    version = stage.teach("mug").model_version
    truncated = stage.image()
    truncated.data = truncated.data[:100]
    good = stage.request("can")
    for fields, cause in [
        (good | {"label": " "}, "label is empty"),
        (good | {"label": "x" * 1000}, "limit"),
        (good | {"boxes": []}, "differ"),
        (good | {"images": []}, "differ"),
        (good | {"images": [truncated]}, "images[0]"),
        (good | {"boxes": [box_message([500, 500, 600, 600])]}, "outside"),
        (good | {"boxes": [box_message([0, 0, math.nan, 9])]}, "not valid"),
        ({"label": "can", "timeout": -1.0}, "timeout"),
        ({"label": "can", "frames": 10**9}, "frames"),
    ]:
        answer = client.call(Teach, "teach", **fields)
        assert not answer.success
        assert cause in answer.message
    assert client.call(ListObjects, "list_objects").model_version == version


def test_a_watched_lesson_says_what_was_missing(learner, client, stage, namespace):
    def failure():
        answer = client.call(Teach, "teach", label="mug", timeout=0.7)
        assert not answer.success
        return answer.message

    assert f"no images arrived (waiting on {namespace}/image: nothing publishes it" in failure()
    with stage.showing(boxes=False):
        assert "no boxes" in failure()
        assert "source:=colour" in failure()
    with stage.showing(box_offset_s=1000):
        assert "stamps" in failure()
    assert taught(client) == []


def test_a_watched_lesson_survives_malformed_messages(learner, client, stage, diagnosis):
    answer = client.ask(Teach, "teach", label="mug", frames=3)
    diagnosis("learner", "")
    client.advertise(Image, "image").publish(Image(width=9, height=9, encoding="rgb8"))
    boxes = client.advertise(Detection2DArray, "teacher_box")
    boxes.publish(Detection2DArray(detections=[Detection2D()]))
    diagnosis("learner", "refused a message on")
    with stage.showing():
        assert client.answer(answer).frames_used >= 1


def test_two_lessons_cannot_watch_one_camera(statuses, client, stage):
    first = client.ask(Teach, "teach", label="mug", frames=3)
    until(lambda: any(each.state == "watching" for each in statuses))
    assert "busy with a lesson on 'mug'" in client.call(Teach, "teach", label="can").message
    with stage.showing():
        assert client.answer(first).success
    assert taught(client) == ["mug"]


def test_demonstrate_follows_one_box_and_reports_progress(learner, client, stage):
    feedback = []
    goal = demonstrate(
        client, feedback, label="mug", frames=4, first_box=box_message([70, 35, 145, 105])
    )
    with stage.showing(boxes=False):
        ended = client.answer(goal.get_result_async())
    assert ended.status == GoalStatus.STATUS_SUCCEEDED, ended.result.message
    until(lambda: [(each.collected, each.wanted) for each in feedback[-1:]] == [(4, 4)])
    assert taught(client) == ["mug"]


def test_a_cancelled_demonstration_stores_nothing(learner, client, stage):
    feedback = []
    with stage.showing():
        goal = demonstrate(client, feedback, label="mug", frames=5000)
        until(lambda: feedback)
        goal.cancel_goal_async()
        ended = client.answer(goal.get_result_async())
    assert ended.status == GoalStatus.STATUS_CANCELED
    assert taught(client) == []


@pytest.mark.parametrize("transition", ["deactivate", "shutdown"])
def test_a_lifecycle_change_in_mid_lesson_answers_the_callers(statuses, client, stage, transition):
    goal = demonstrate(client, [], label="mug", frames=5000)
    queued = client.ask(Teach, "teach", **stage.request("can"))
    result = goal.get_result_async()
    with stage.showing():
        until(lambda: statuses[-1].collected > 2)
        change = Transition(label=transition)
        assert client.call(ChangeState, "learner/change_state", transition=change).success
        until(lambda: result.done() and queued.done(), 20)
    assert "nothing was stored" in result.result().result.message
    assert "nothing was stored" in queued.result().message


def test_the_teacher_sees_the_box_and_the_progress(learner, client, stage):
    images = client.listen(Image, "teacher_image", keep=encodings.image_rgb)
    until(lambda: learner.count_subscribers("teacher_image"))
    with stage.showing():
        assert client.call(Teach, "teach", label="mug", frames=4).success
    until(lambda: len(images) == 4)
    drawn = [(image == colour_of("mug")).all(axis=2) for image in images]
    assert [round(each[-24].mean(), 2) for each in drawn] == pytest.approx(
        [0.25, 0.5, 0.75, 1], 0.1
    )
    for each in drawn:
        edges = np.flatnonzero(each[70])
        assert edges[-1] - edges[0] == pytest.approx(60, abs=2)


def test_bad_boxes_are_named_as_such(learner, client, stage):
    boxes = client.advertise(Detection2DArray, "teacher_box")
    answer = client.ask(Teach, "teach", label="mug", timeout=1.5)
    with stage.showing(boxes=False):
        until(lambda: boxes.publish(Detection2DArray(detections=[Detection2D()])) or answer.done())
    assert "a bad message on teacher_box: a box of 0x0 pixels" in answer.result().message
    assert taught(client) == []


def test_spoken_commands(statuses, client, stage):
    commands = client.advertise(String, "command")

    def say(*sentences):
        before = len(statuses)
        for sentence in sentences:
            commands.publish(String(data=sentence))
        return until(lambda: [each for each in statuses[before:] if each.message])[-1]

    assert "not understood" in say("make me a sandwich").message
    assert "stopped" in say("this is a hat", "stop").message
    with stage.showing():
        assert say("This is a Red Mug.").success
        assert taught(client) == ["Red Mug"]
        assert say("none of these are mine").success
    assert say("undo").success
    assert "stopped" in say("this is a hat", "undo").message
    assert taught(client) == ["Red Mug"]  # the undo took back the hat, which had no frames yet
    assert say("forget the red mug").success
    assert taught(client) == []


def test_another_process_s_lesson_is_published(learner, client, stage, tiny_networks, tmp_path):
    models = client.listen(Model, "model", LATCHED)
    other = Learner(Memory(tmp_path / "memory"), tiny_networks)
    other.apply(teach.Teach([Frame(stage.picture(), Detections.of(stage.BOX, ["mug"]))]))
    until(lambda: models and models[-1].labels == ["mug"])
    stage.teach("can", seed=1)
    until(lambda: sorted(models[-1].labels) == ["can", "mug"])


def test_a_failure_in_training_is_an_answer_and_loses_nothing(learner, client, stage, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError("out of memory")

    stage.teach("mug")
    with monkeypatch.context() as patched:
        patched.setattr(Learner, "apply", out_of_memory)
        assert "out of memory" in client.call(Teach, "teach", **stage.request("can")).message
    stage.teach("box", seed=1)
    assert taught(client) == ["box", "mug"]


def test_a_stored_lesson_is_no_failure_though_its_model_comes_late(
    learner, client, stage, monkeypatch
):
    def no_room(*_):
        raise OutOfMemoryError("out of memory")

    models = client.listen(Model, "model", LATCHED)
    with monkeypatch.context() as patched:
        patched.setattr(Learner, "model", no_room)
        assert "stored, but not yet in use" in stage.teach("mug").message
    until(lambda: models and models[-1].labels == ["mug"])


def test_each_namespace_has_its_own_objects(start, learner, context, client, stage, tmp_path):
    start(LearnerNode, namespace="/other", memory=str(tmp_path / "other"))
    stage.teach("mug")
    with Client(context, "/other") as other:
        assert (taught(client), taught(other)) == (["mug"], [])


@pytest.mark.parametrize(
    ("where", "folder"), [("/", "~/.ros/fewshot_memory"), ("/a/b", "~/.ros/a/b/fewshot_memory")]
)
def test_each_namespace_has_its_own_default_memory(context, where, folder):
    node = LearnerNode(context=context, namespace=where)
    assert Path(node.get_parameter("memory").value) == Path(folder)
    node.destroy_node()
