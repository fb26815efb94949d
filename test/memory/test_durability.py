"""Nothing taught is lost, and nothing damaged is read as if it were sound."""

import contextlib
import hashlib
import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load, save

from benchmarks.common import ROOT
from benchmarks.kills import staged_frame, stored_state
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.lessons import digest_of
from fewshot_detection_ros.memory.migrations import FORMAT_VERSION
from fewshot_detection_ros.memory.model import DIGEST_BYTES, MAGIC, Model
from fewshot_detection_ros.service.edits import Forget, Remove, Retrain
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.training.views import extract

PICTURE = staged_frame("", 0).image_rgb


@pytest.fixture(scope="module")
def views(tiny_networks):
    labels = "mug", "cup", "pen", "key", "box"
    return {
        label: list(extract([staged_frame(label, 10 * row + n) for n in range(2)], tiny_networks))
        for row, label in enumerate(labels)
    }


@pytest.fixture(scope="module")
def mug_file(views, tiny_networks, tmp_path_factory):
    memory = Memory(tmp_path_factory.mktemp("mug"))
    Learner(memory, tiny_networks).apply(Teach(views["mug"]))
    return memory.path.read_bytes()


@pytest.fixture
def memory(mug_file, tmp_path):
    """One that knows the mug."""
    memory = Memory(tmp_path)
    memory.path.write_bytes(mug_file)
    return memory


@pytest.fixture
def learner(memory, tiny_networks):
    return Learner(memory, tiny_networks)


def everything(memory):
    with memory.reading() as contents:
        return stored_state(memory), contents.history.to_bytes(), contents.model()


def labels_after(learner, change):
    learner.apply(change)
    return learner.model().labels


def edit(memory, statement):
    with contextlib.closing(sqlite3.connect(memory.path)) as database, database:
        database.execute(statement)


@contextlib.contextmanager
def disk_with_room_for(size):
    """The kernel refuses to write any file of this process past that size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)  # Python ignores the signal that comes too
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_kills_at_random_moments():
    command = [sys.executable, "-m", "benchmarks.kills", "--kills", "4"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "\n| 4 |" in ran.stdout


WRITER = """
import os, signal, sys
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.history import History

with Memory(sys.argv[1]).changing() as contents:
    contents.store(History())
    for _ in range(2):
        contents.add_picture(os.urandom(2**22))
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("first", [False, True], ids=["a later lesson", "the first lesson"])
def test_a_kill_when_the_lesson_has_already_reached_the_disk(learner, memory, views, first):
    if first:
        memory.path.unlink()
    before = everything(memory)
    assert (
        subprocess.run([sys.executable, "-c", WRITER, memory.folder]).returncode == -signal.SIGKILL
    )
    assert sum(file.stat().st_size for file in memory.folder.iterdir()) > 2**22
    assert everything(memory) == before
    assert labels_after(learner, Teach(views["cup"])) == (("cup",) if first else ("cup", "mug"))


@pytest.mark.parametrize("room", [0, 2**15, 2**16])
def test_a_full_disk(learner, memory, views, tiny_networks, monkeypatch, room):
    before = everything(memory)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=room))
    with disk_with_room_for(room):
        with pytest.raises(FewshotError, match=f"{memory.path}: the disk is full"):
            learner.apply(Teach(views["cup"]))
        restarted = Learner(Memory(memory.folder), tiny_networks).model()
    assert (restarted.labels, restarted.version) == (("mug",), 1)
    assert everything(memory) == before
    assert labels_after(learner, Teach(views["cup"])) == ("cup", "mug")


@pytest.mark.parametrize(
    "error",
    [
        torch.cuda.OutOfMemoryError(),
        MemoryError(),
        RuntimeError("allocator: out of memory\nat ..."),
    ],
)
@pytest.mark.parametrize("change", ["teach", "correct", "remove", "retrain"])
def test_out_of_memory_in_training(learner, memory, views, monkeypatch, error, change):
    def train(*_):
        raise error

    changes = {
        "teach": Teach(views["cup"]),
        "correct": Teach(views["mug"][:1], correction=True),
        "remove": Remove(1, 0),
        "retrain": Retrain(),
    }
    before = everything(memory)
    monkeypatch.setattr(HEADS["falkon"], "train", train)
    with pytest.raises(FewshotError, match="out of memory"):
        learner.apply(changes[change])
    assert everything(memory) == before


def test_concurrent_lessons_into_a_new_memory(tiny_networks, views, tmp_path):
    shared = Learner(Memory(tmp_path), tiny_networks)
    learners = [shared] * 3 + [Learner(Memory(tmp_path), tiny_networks) for _ in range(2)]
    together = Barrier(len(views))

    def teach(learner, label):
        together.wait()
        return learner.apply(Teach(views[label])).model_version

    with ThreadPoolExecutor(len(views)) as pool:
        assert sorted(pool.map(teach, learners, views)) == [1, 2, 3, 4, 5]
    assert shared.model().labels == tuple(sorted(views))
    assert shared.memory.objects() == dict.fromkeys(views, 2)


def test_writers_that_create_a_memory_together(tmp_path):
    together = Barrier(4, timeout=60)

    def count_up(_):
        for number in range(40):
            together.wait()
            with Memory(tmp_path / str(number)).changing() as contents:
                contents.store(contents.history.then("counting", []))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_up, range(4)))
    assert [Memory(folder).history().version for folder in tmp_path.iterdir()] == [4] * 40


def test_the_command_line_writes_while_a_learner_runs(learner, memory, views, tiny_settings):
    command = [sys.executable, "-m", "fewshot_detection_ros.cli", "rename", "mug", "beaker"]
    command += ["--memory", memory.folder, "--device", "cpu"]
    command += ["--region-network", tiny_settings.region_network]
    command += ["--detail-network", tiny_settings.detail_network]
    lessons = 0
    with subprocess.Popen(command) as other:
        while other.returncode is None:
            learner.apply(Teach([staged_frame("cup", 100 + lessons)]))
            lessons += 1
            with contextlib.suppress(subprocess.TimeoutExpired):
                other.wait(0.5)
    assert other.returncode == 0
    assert memory.objects() == {"beaker": 2, "cup": lessons}
    assert (sorted(learner.model().labels), learner.model().version) == (
        ["beaker", "cup"],
        lessons + 2,
    )


def test_a_reader_sees_the_last_good_model_while_a_change_is_made(memory):
    with memory.changing() as contents:
        contents.store(contents.history.then("emptying", []), bytes(2**23))
        assert (memory.objects(), memory.history().version) == ({"mug": 2}, 1)


def overwrite(memory, old, new):
    data = memory.path.read_bytes()
    assert old in data
    memory.path.write_bytes(data.replace(old, new))


def halve(memory):
    memory.path.write_bytes(memory.path.read_bytes()[: memory.path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda m: m.path.write_text("my notes, " * 100), "damaged"),
        (halve, "damaged"),
        (lambda m: overwrite(m, b"mug", b"mud"), "damaged"),
        (lambda m: overwrite(m, b"[40.0, 24.0", b"[10.0, 24.0"), "damaged"),
        (lambda m: edit(m, "DELETE FROM lessons"), "damaged"),
        (lambda m: edit(m, "PRAGMA application_id = 1"), "not a memory of this package"),
        (lambda m: edit(m, f"PRAGMA user_version = {FORMAT_VERSION + 1}"), "newer release"),
    ],
    ids=["text", "truncated", "a label", "a box", "a lesson", "another program's", "newer"],
)
def test_an_unusable_memory_is_named_and_left_alone(learner, memory, views, damage, cause):
    damage(memory)
    before = memory.path.read_bytes()
    for use in (
        memory.objects,
        learner.model,
        lambda: learner.apply(Retrain()),
        lambda: learner.apply(Teach(views["cup"])),
    ):
        with pytest.raises(FewshotError, match=cause) as refusal:
            use()
        assert str(memory.path) in str(refusal.value)
    assert memory.path.read_bytes() == before


def test_a_file_is_not_taken_for_an_empty_memory(memory):
    with pytest.raises(FewshotError, match="a memory is a folder"):
        Memory(memory.path)


def test_a_memory_with_a_wiped_page_is_not_written_to(learner, memory, views):
    data = bytearray(memory.path.read_bytes())
    start = data.index(learner.model().to_bytes()[-9000:-8950]) // 4096 * 4096
    data[start : start + 4096] = bytes(4096)
    memory.path.write_bytes(data)
    with pytest.raises(FewshotError, match="damaged"):
        learner.apply(Teach(views["cup"]))
    assert memory.path.read_bytes() == data


def test_any_flipped_bit_is_harmless_or_noticed(memory, mug_file):
    record = everything(memory)
    used = np.flatnonzero(np.frombuffer(mug_file, np.uint8))
    random, noticed = np.random.default_rng(0), 0
    for at in [*random.choice(used[used < 2**16], 200), *random.choice(used, 50)]:
        data = bytearray(mug_file)
        data[at] ^= 1 << random.integers(8)
        memory.path.write_bytes(data)
        try:
            assert everything(memory) == record, at
        except FewshotError:
            noticed += 1
    assert noticed > 50


def test_damaged_features_are_computed_again(learner, memory, caplog):
    learner.apply(Retrain())
    before, files = learner.model(), sorted((memory.folder / "cache").iterdir())
    for path in files:
        path.write_bytes(path.read_bytes()[::-1])
    learner.apply(Retrain())
    assert caplog.text.count("computing the damaged") == len(files) > 0
    torch.testing.assert_close(learner.model().tensors, before.tensors)


def test_a_damaged_picture_names_its_object_which_can_be_forgotten(learner, memory, views):
    learner.apply(Teach(views["cup"]))
    sample = views["mug"][0].jpeg[-40:-20]
    overwrite(memory, sample, sample[::-1])
    shutil.rmtree(memory.folder / "cache")  # as with other networks: the pictures are needed
    with pytest.raises(FewshotError, match='damaged: a picture of "mug"'):
        learner.apply(Retrain())
    learner.apply(Forget("mug", erase=True))
    assert learner.model().labels == ("cup",)


def test_a_damaged_model_is_trained_again(learner, memory, caplog):
    before = learner.model()
    digest = before.to_bytes()[len(MAGIC) :][:16]
    overwrite(memory, digest, digest[::-1])
    torch.testing.assert_close(learner.model().tensors, before.tensors)
    assert "`retrain` mends it" in caplog.text
    learner.apply(Retrain())
    assert everything(memory)[2] is not None


def as_another_release_left_it(memory, networks):
    Learner(memory, networks, "falkon", HeadSettings(centres=50)).apply(Retrain())
    with memory.changing() as contents:
        data, history = b"fewshot9" + contents.model()[len(MAGIC) :], contents.history
        contents.store(replace(history, model=replace(history.model, digest=digest_of(data))), data)


def test_an_upgrade_trains_again_by_the_memory_s_own_recipe(learner, memory, tiny_networks):
    as_another_release_left_it(memory, tiny_networks)
    with memory.reading() as contents, pytest.raises(FewshotError, match="another release"):
        Detector(tiny_networks, Model.from_bytes(contents.model()))
    model = learner.model()
    assert (model.of_this_release, model.version, model.recipe.settings.centres) == (True, 2, 50)


def test_an_upgrade_needs_no_room_on_the_memory_s_disk(learner, memory, tiny_networks):
    as_another_release_left_it(memory, tiny_networks)
    shutil.rmtree(memory.folder / "cache")
    with disk_with_room_for(0):
        assert len(Detector(tiny_networks, learner.model()).detect(PICTURE, threshold=0))


class Mirrored:
    """Other networks: the same ones, looking in a mirror."""

    def __init__(self, networks):
        self._networks, self.identity = networks, "mirrored"

    def __getattr__(self, name):
        return getattr(self._networks, name)

    def describe(self, images_rgb):
        return self._networks.describe([image_rgb[:, ::-1] for image_rgb in images_rgb])


def test_other_networks_retrain_from_the_frames_and_lose_nothing(learner, memory, tiny_networks):
    first, (_, frames), other = learner.model(), stored_state(memory), Mirrored(tiny_networks)
    with pytest.raises(FewshotError, match="other networks"):
        Detector(other, first)
    second = Learner(memory, other).model()
    assert (second.labels, second.networks) == (("mug",), "mirrored")
    assert not all(torch.equal(second.tensors[name], t) for name, t in first.tensors.items())
    back = learner.model()
    assert stored_state(memory) == [1, frames]
    torch.testing.assert_close(back.tensors, first.tensors)


quick = settings(derandomize=True, deadline=None, max_examples=100)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def model(mug_file, tiny_networks, tmp_path_factory):
    memory = Memory(tmp_path_factory.mktemp("model"))
    memory.path.write_bytes(mug_file)
    return Learner(memory, tiny_networks).model()


def assert_refused_or_usable(data, networks):
    try:
        model = Model.from_bytes(data)
        detector = Detector(networks, model)
    except FewshotError:
        return
    assert 0 <= model.version < 2**31  # it is published as an int32
    scores = detector.detect(PICTURE, threshold=0).scores
    assert ((scores >= 0) & (scores <= 1)).all()


@quick
@given(at=st.integers(0, 10**6), cut=st.integers(0, 10**6), junk=st.binary(max_size=8))
def test_any_change_to_a_model_s_bytes_is_refused(model, at, cut, junk):
    data = model.to_bytes()
    at %= len(data)
    changed = data[:at] + junk + data[at + cut :]
    if changed != data:
        with pytest.raises(FewshotError):
            Model.from_bytes(changed)


@quick
@given(field=st.integers(0, 9), value=JSON)
def test_a_model_with_a_malformed_description(model, tiny_networks, field, value):
    tensors = load(model.to_bytes()[len(MAGIC) + DIGEST_BYTES :])
    about = json.loads(tensors["about"].numpy().tobytes())
    about[field % len(about)] = value
    body = save({**model.tensors, "about": torch.tensor(list(json.dumps(about).encode())).byte()})
    assert_refused_or_usable(MAGIC + hashlib.sha256(body).digest() + body, tiny_networks)


@quick
@given(
    which=st.integers(0, 100),
    change=st.sampled_from(
        [
            None,
            lambda tensor: tensor.flatten()[:1],
            lambda tensor: tensor.flatten()[:0],
            lambda tensor: tensor[None],
            lambda tensor: tensor.long(),
            lambda tensor: tensor * torch.nan,
            lambda tensor: tensor + 1000,
        ]
    ),
)
def test_a_model_with_a_malformed_tensor(model, tiny_networks, which, change):
    tensors = dict(model.tensors)
    name = sorted(tensors)[which % len(tensors)]
    tensor = tensors.pop(name)
    if change:
        tensors[name] = change(tensor)
    assert_refused_or_usable(replace(model, tensors=tensors).to_bytes(), tiny_networks)
