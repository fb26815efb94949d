"""The learner's memory, as other nodes and other processes see and change it."""

import pytest
from fewshot_detection_ros.msg import LearnerStatus, Model
from fewshot_detection_ros.srv import (
    Forget,
    ListLessons,
    ListObjects,
    Rebox,
    Remove,
    Rename,
    Show,
    Teach,
)
from std_msgs.msg import String
from std_srvs.srv import Trigger

from benchmarks.common import until
from benchmarks.rig import Client
from fewshot_detection_ros import ObjectDetector, srv
from fewshot_detection_ros.core.drawing import colour_of
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.model import Model as Trained
from fewshot_detection_ros.nodes.conversions import box_message
from fewshot_detection_ros.nodes.learner import LearnerNode
from fewshot_detection_ros.nodes.managed import LATCHED
from fewshot_detection_ros.sources import encodings


@pytest.fixture
def memory(tmp_path):
    return Memory(tmp_path / "memory")


def test_the_services_show_and_edit(start, client, stage, memory):
    def change(kind, name, **fields):
        answer = client.call(kind, name, **fields)
        assert answer.success, answer.message
        until(lambda: models and sorted(models[-1].labels) == list(memory.objects()))
        return memory.objects()

    start(LearnerNode)
    models = client.listen(Model, "model", LATCHED)
    stage.teach("mug")
    stage.teach("can", seed=1)
    lessons = client.call(ListLessons, "list_lessons").lessons
    assert [(e.id, e.labels, e.frames, e.used) for e in lessons] == [
        (1, ["mug"], 1, 1),
        (2, ["can"], 1, 1),
    ]
    sheet = encodings.image_rgb(client.call(Show, "show", label="can").image)
    assert (sheet == colour_of("can")).all(axis=2).any()

    box = box_message([50, 30, 130, 110])
    assert change(Rebox, "rebox", lesson=2, box=box, label="jug") == {"jug": 1, "mug": 1}
    assert memory.history().lesson(2).frames[0].boxes[0].xyxy == (50, 30, 130, 110)
    assert change(Rename, "merge_objects", old_label="jug", new_label="mug") == {"mug": 2}
    assert change(Remove, "remove", lesson=1) == {"mug": 1}
    assert change(Trigger, "undo") == {"mug": 2}
    assert change(Trigger, "redo") == {"mug": 1}
    assert "no frame 5" in client.call(Remove, "remove", lesson=2, frame=5).message


@pytest.mark.parametrize("spoken", [False, True])
def test_undo_after_a_failed_lesson_spares_the_one_before(start, client, stage, memory, spoken):
    def undo():
        if not spoken:
            return client.call(Trigger, "undo")
        before = len(statuses)
        commands.publish(String(data="undo"))
        return until(lambda: [each for each in statuses[before:] if "und" in each.message.lower()])[
            0
        ]

    start(LearnerNode)
    statuses = client.listen(LearnerStatus, "learner_status")
    commands = client.advertise(String, "command")
    stage.teach("mug")
    assert not client.call(Teach, "teach", label="hat", timeout=0.1).success
    assert (undo().success, memory.objects()) == (False, {"mug": 1})
    assert (undo().success, memory.objects()) == (True, {})


def test_a_second_learner_of_one_name_is_refused(start, client, stage, memory, capfd):
    start(LearnerNode)
    with pytest.raises(SystemExit):
        start(LearnerNode)
    assert "a learner already serves" in capfd.readouterr().err
    assert (stage.teach("mug").model_version, memory.history().version) == (1, 1)


def test_learners_with_different_settings_share_a_memory_in_peace(
    start, context, client, stage, namespace, memory
):
    start(LearnerNode, centres=50)
    start(LearnerNode, namespace=f"{namespace}/other", head="reweighting")
    with Client(context, f"{namespace}/other") as other:
        models = other.listen(Model, "model", LATCHED)
        stage.teach("mug")
        until(lambda: models and models[-1].labels)
    assert Trained.from_bytes(models[-1].data.tobytes()).head_name == "reweighting"
    assert (memory.history().version, memory.history().recipe.head) == (1, "falkon")


@pytest.mark.parametrize(("given", "centres"), [({}, 50), ({"centres": 800}, 800)])
def test_a_parameter_counts_only_if_given(start, stage, memory, tiny_settings, given, centres):
    detector = ObjectDetector(memory.folder, centres=50, **vars(tiny_settings))
    detector.teach(stage.picture(), "mug", stage.BOX)
    start(LearnerNode, **given)
    stage.teach("can", seed=1)
    assert memory.history().recipe.settings.centres == centres


def test_a_restore_reaches_a_running_learner(start, client, stage, memory, tiny_settings, tmp_path):
    other = ObjectDetector(tmp_path / "other", **vars(tiny_settings))
    other.teach(stage.picture(1), "can", stage.BOX)
    other.backup(tmp_path / "backup")
    start(LearnerNode)
    models = client.listen(Model, "model", LATCHED)
    stage.teach("mug")
    ObjectDetector(memory.folder).restore(tmp_path / "backup")
    until(lambda: models and (models[-1].labels, models[-1].version) == (["can"], 2))


def test_a_learner_on_a_copy_leaves_the_memory_alone(start, client, stage, memory, tiny_settings):
    ObjectDetector(memory.folder, **vars(tiny_settings)).teach(stage.picture(), "mug", stage.BOX)
    before = memory.path.read_bytes()
    start(LearnerNode, keep_lessons=False)
    stage.teach("can", seed=1)
    assert [e.label for e in client.call(ListObjects, "list_objects").objects] == ["can", "mug"]
    assert memory.path.read_bytes() == before


@pytest.fixture
def watching(start, client, stage):
    """A learner that knows the mug. `watching(label)` begins a lesson, which sees no camera yet."""

    def watching(label):
        lesson = client.ask(Teach, "teach", label=label, frames=3, timeout=600.0)
        until(lambda: statuses and statuses[-1].state == "watching")
        return lesson

    start(LearnerNode)
    statuses = client.listen(LearnerStatus, "learner_status")
    stage.teach("mug", seed=1)
    return watching


@pytest.mark.parametrize(("label", "objects"), [("hat", ["cup", "hat"]), ("mug", ["cup"])])
def test_a_rename_goes_ahead_of_a_lesson_that_is_watching(
    watching, client, stage, memory, label, objects
):
    lesson = watching(label)
    rename = client.ask(Rename, "rename", old_label="mug", new_label="cup")
    until(rename.done, 20)
    assert (list(memory.objects()), lesson.done()) == (["cup"], False)
    with stage.showing():
        assert client.answer(lesson).success
    assert list(memory.objects()) == objects


@pytest.mark.parametrize("label", ["hat", "mug"])
def test_an_edit_that_is_about_the_lesson_under_way_comes_after_it(
    watching, client, stage, memory, label
):
    lesson = watching(label)
    forget = client.ask(Forget, "forget", label=label)
    client.call(ListObjects, "list_objects")
    with stage.showing():
        assert client.answer(lesson).success
    assert client.answer(forget).success
    assert label not in memory.objects()


def test_a_plain_undo_does_not_take_back_the_lesson_under_way(watching, client, stage, memory):
    lesson = watching("hat")
    undo = client.ask(Trigger, "undo")
    client.call(ListObjects, "list_objects")
    with stage.showing():
        assert client.answer(lesson).success
    assert "a lesson is under way" in client.answer(undo).message
    assert list(memory.objects()) == ["hat", "mug"]


def test_a_merge_with_a_name_that_has_gone_is_no_rename(start, client, stage, memory):
    start(LearnerNode)
    stage.teach("mug")
    answer = client.call(Rename, "merge_objects", old_label="mug", new_label="cup")
    assert (answer.success, list(memory.objects())) == (False, ["mug"])


def test_a_spoken_forget_can_be_undone_and_the_service_erases(start, client, stage, memory):
    start(LearnerNode)
    stage.teach("mug")
    client.advertise(String, "command").publish(String(data="forget the mug"))
    until(lambda: not memory.objects())
    assert client.call(Trigger, "undo").success
    assert list(memory.objects()) == ["mug"]
    assert client.call(Forget, "forget", label="mug").success
    assert not client.call(Trigger, "undo").success
    assert b"JFIF" not in memory.path.read_bytes()


def test_an_undo_names_its_change(start, client, stage, memory):
    start(LearnerNode)
    mug, can = stage.teach("mug").model_version, stage.teach("can", seed=1).model_version
    changes = client.call(srv.ListChanges, "list_changes").undo
    assert [(each.model_version, each.description) for each in changes] == [
        (can, 'the lesson on "can"'),
        (mug, 'the lesson on "mug"'),
    ]
    assert not client.call(srv.UndoChange, "undo_change", model_version=mug).success
    assert not client.call(Teach, "teach", label="hat", timeout=0.1).success
    assert client.call(srv.UndoChange, "undo_change", model_version=can).success
    assert list(memory.objects()) == ["mug"]
