"""Each part of the page, as a teacher uses it."""

import shutil
import zipfile

import numpy as np
import pytest
from filmed import synthesise
from playwright.sync_api import expect
from scipy.io import wavfile

from benchmarks.browser import PHONE
from fewshot_detection_ros import ObjectDetector
from fewshot_detection_ros.core.boxes import Detections, iou
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.memory.sightings import SightingQueue

HOSTILE = '<img src=x onerror="throw 1"> & 50%/#'


def boxed(page, label):
    return page.locator("#found .box", has_text=label)


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def hears(page, words):
    expect(page.locator("#toast")).to_contain_text(words)


def overlap(box, *others):
    return iou(np.array([box]), np.array(others)).max()


def stored(memory, lesson=-1):
    return Memory(memory).history().lessons[lesson]


def outlines(page):
    return page.evaluate("import('/picture.js').then((m) => m.shot.found.map((f) => f.outline))")


def eventually(page, condition):
    for _ in range(600):
        if value := condition():
            return value
        page.wait_for_timeout(100)
    raise TimeoutError


def test_two_browsers_show_one_live_picture_and_stay_in_step(url, visit, film, pointer):
    desk, phone = visit(url), visit(url, PHONE, color_scheme="dark")
    for page in (desk, phone):
        expect(boxed(page, "patch")).to_be_visible()
        assert overlap(pointer(page).box_of(boxed(page, "patch")), film.boxes["patch"]) > 0.75
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    (outline,) = eventually(desk, lambda: [each for each in outlines(desk) if each])
    assert overlap(np.r_[np.min(outline, 0), np.max(outline, 0)], film.boxes["patch"]) > 0.75

    phone.get_by_label("Masks").uncheck()
    expect(desk.get_by_label("Masks")).not_to_be_checked()
    eventually(desk, lambda: outlines(desk) == [[]])
    desk.get_by_label("Threshold").press("ArrowRight")
    expect(phone.locator(".slider output")).to_have_text("55%")

    desk.locator("#health summary").click()
    expect(desk.locator("#values")).to_contain_text("owlvit")
    expect(desk.locator("#pulse")).to_contain_text("fps")


def test_a_held_object_is_taught_by_name_alone(url, visit, film, api, memory):
    page = visit(url)
    page.get_by_label("The object's name").fill("mug")
    page.keyboard.press("Enter")
    expect(page.locator("#lesson")).to_contain_text("Learning “mug”")
    page.keyboard.press("Escape")
    hears(page, "nothing was stored")
    assert list(api.objects()) == ["patch"]

    page.get_by_label("The object's name").fill("cup")
    press(page, "Teach")
    expect(page.locator("#lesson .tile .box").first).to_be_visible()
    expect(page.locator("#hint")).to_have_text("good")
    hears(page, 'Learnt "cup"')
    frames = stored(memory).frames
    assert np.median([overlap(each.boxes[0].xyxy, *film.cup_boxes) for each in frames]) > 0.6
    expect(page.locator("#kept .tile")).to_have_count(len(frames))
    press(page, "Undo")
    hears(page, 'Undid the lesson on "cup"')
    assert list(api.objects()) == ["patch"]


def test_pointing_teaches_and_corrects(url, visit, film, pointer, memory):
    page, postcard = visit(url), film.boxes["postcard"]
    mouse, selected = pointer(page), page.locator("#picture .spotlight")
    expect(boxed(page, "patch")).to_be_visible()
    mouse.click(postcard)
    expect(selected).to_be_visible()
    assert overlap(mouse.box_of(selected), postcard) > 0.75
    page.get_by_label("What is in the box").fill("postcard")
    press(page, "Follow it")
    expect(page.locator("#lesson .tile .box").nth(1)).to_be_visible()
    page.request.post(f"{url}/api/instruct", data={"sentence": "redo"})  # any command ends it
    expect(boxed(page, "postcard")).to_be_visible()
    assert all(overlap(each.boxes[0].xyxy, postcard) > 0.75 for each in stored(memory).frames)

    boxed(page, "patch").press("Enter")
    expect(page.locator("#selection")).to_contain_text("Taken for “patch”")
    page.keyboard.press("n")
    hears(page, 'that is not "patch"')
    expect(page.locator("#selection")).to_be_hidden()
    expect(boxed(page, "patch")).to_have_count(0)

    mouse.drag(film.boxes["patch"])  # which is now missed
    press(page, "It is “patch”")
    hears(page, 'Learnt "patch"')
    assert stored(memory).frames[0].boxes[0].xyxy == pytest.approx(film.boxes["patch"], abs=2)
    expect(boxed(page, "patch")).to_be_visible()

    mouse.click(postcard)
    page.get_by_label("What is in the box").fill("picture")
    press(page, "Just this view")
    expect(boxed(page, "picture")).to_be_visible()
    expect(boxed(page, "postcard")).to_have_count(0)


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_speech_is_shown_obeyed_and_answered_aloud(url, visit, microphone, api):
    page = visit(url)
    page.get_by_label("Masks").uncheck()

    def say(sentence):
        synthesise(sentence, microphone)
        rate_hz, samples = wavfile.read(microphone)
        page.locator("#talk").focus()
        page.keyboard.down("Space")
        expect(page.locator("#talk")).to_contain_text("Listening")
        page.wait_for_timeout(1000 * len(samples) / rate_hz + 300)
        page.keyboard.up("Space")
        expect(page.locator("#heard")).to_contain_text(sentence, ignore_case=True)

    say("this is a tennis ball")
    expect(page.locator("#lesson")).to_contain_text("Learning “tennis ball”", ignore_case=True)
    press(page, "Cancel")
    hears(page, "nothing was stored")
    say("forget the patch")
    eventually(page, lambda: page.evaluate("spoken.at(-1)") == 'local: Forgot "patch".')
    assert not api.objects()
    api.undo()  # it may have been misheard
    assert api.objects()


def test_each_doubtful_sighting_takes_one_key_or_tap(url, visit, film, pointer, memory, api):
    queue, page = SightingQueue(memory), visit(f"{url}/#review", PHONE)
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    page.get_by_label("Keep doubtful").check()
    expect(visit(f"{url}/#review").get_by_label("Keep doubtful")).to_be_checked()

    boxes = [film.boxes["patch"], film.boxes["postcard"], film.cup_boxes[5]]
    found = Detections.of(boxes, ["patch"] * 3, [0.5, 0.6, 0.7])
    queue.offer(film.pictures[5], found, np.eye(3), most=3)
    expect(page.locator("#question")).to_contain_text("Is this “patch”?")
    expect(page.locator("#close-up img")).to_be_visible()
    for part, box in ((".spotlight", boxes[0]), (".picture img", (0, 0, 640, 480))):
        drawn = pointer(page, "#question .picture").box_of(page.locator(f"#question {part}"))
        assert drawn == pytest.approx(box, abs=3)
    for left, answer in enumerate(("y", "n", None)):
        expect(page.locator("#waiting")).to_have_text(str(3 - left))
        expect(page.locator("#question")).not_to_have_attribute("aria-busy", "true")
        page.keyboard.press(answer) if answer else page.locator("#skip").tap()
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    eventually(page, lambda: not queue.sightings())
    assert [each["kind"] for each in api.lessons()] == ["lesson", "lesson", "correction"]
    assert stored(memory).frames[0].boxes[0].xyxy == pytest.approx(film.boxes["postcard"])


def test_the_memory_is_seen_edited_and_downloaded(url, visit, film, pointer, memory, api, tmp_path):
    page = visit(f"{url}/#objects")
    api.teach(film.pictures[4::16], "badge", [film.boxes["patch"]] * 3)  # as another program
    card = page.locator("#gallery a", has=page.get_by_role("heading", name="badge"))
    expect(card).to_contain_text("Easily confused with “patch”")
    eventually(page, lambda: card.locator("img").evaluate("(image) => image.naturalWidth"))

    card.click()
    press(page, "Rename")
    page.get_by_role("textbox").fill(HOSTILE)
    page.keyboard.press("Enter")
    page.get_by_role("heading", name=HOSTILE).click()
    expect(page.locator("#title")).to_have_text(HOSTILE)

    press(page, "Frame 0 of lesson 2")
    expect(page.locator("#frame")).to_be_visible()
    pointer(page, "#frame .picture").drag([20, 30, 140, 150])
    page.locator("#frame .spotlight").press("Shift+ArrowRight")
    press(page, "Save box")
    hears(page, "Changed the box")
    assert stored(memory).frames[0].boxes[0].xyxy == pytest.approx((20, 30, 146.4, 150), abs=1.5)
    press(page, "Frame 1 of lesson 2")
    press(page, "Remove frame")
    expect(page.locator("#lessons .tile")).to_have_count(2)

    press(page, "Merge")
    page.locator("#ask").get_by_role("button", name="Merge").click()
    expect(page.locator("#gallery a")).to_have_text(["patch5 views"])
    for name, file in (("Back up", "mine.backup"), ("Export COCO", "coco.zip")):
        with page.expect_download() as download:
            press(page, name)
        download.value.save_as(tmp_path / file)
    (restored := ObjectDetector(tmp_path / "other")).restore(tmp_path / "mine.backup")
    assert restored.objects() == {"patch": 5}
    names = zipfile.ZipFile(tmp_path / "coco.zip").namelist()
    assert "annotations.json" in names
    assert sum(name.endswith(".jpg") for name in names) == 5

    page.locator("#gallery a").click()
    press(page, "Remove lesson 2")
    expect(page.locator("#lessons .card")).to_have_count(1)
    press(page, "Forget")
    page.keyboard.press("Escape")
    assert api.objects() == {"patch": 3}
    press(page, "Forget")
    page.locator("#ask").get_by_role("button", name="Forget").click()
    expect(page.get_by_text("Nothing is taught yet")).to_be_visible()
    assert api.objects() == {}
    page.locator("#toast").get_by_role("button", name="Undo").click()
    page.locator("#gallery a").click()
    assert api.objects() == {"patch": 3}
    press(page, "Erase")
    page.locator("#ask").get_by_role("button", name="Erase").click()
    hears(page, "Its pictures are erased")
    expect(page.get_by_text("Nothing is taught yet")).to_be_visible()
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()
    assert b"JFIF" not in Memory(memory).path.read_bytes()


def undo_button(page):
    return page.locator("#toast").get_by_role("button", name="Undo")


def test_giving_a_box_another_name_is_one_change(url, visit, api):
    def rename_the_box(button):
        boxed(page, "patch").press("Enter")
        page.get_by_label("What is in the box").fill("badge")
        press(page, button)

    page, before = visit(url), api.lessons()
    page.get_by_label("Masks").uncheck()
    rename_the_box("Just this view")
    expect(boxed(page, "badge")).to_be_visible()
    undo_button(page).click()
    hears(page, "Undid")
    assert api.lessons() == before

    rename_the_box("Follow it")
    press(page, "Cancel")
    hears(page, "nothing was stored")
    assert api.lessons() == before

    page.get_by_role("link", name="Objects").click()
    page.locator("#undo").click()  # of the first lesson, whatever became of the last
    hears(page, 'Undid the lesson on "patch"')


class Frozen:
    """Cuts a page off from all news, as a slow network would for a while."""

    def __init__(self, page):
        self.frozen = False
        page.route_web_socket("**/live", self._connect)
        page.reload()

    def _connect(self, socket):
        def pass_on(message):
            if not self.frozen or not self.last:
                self.last = message
            socket.send(self.last)

        self.last = None
        socket.connect_to_server().on_message(pass_on)


def test_a_page_that_is_behind_changes_nothing_that_it_did_not_see(
    url, visit, film, pointer, memory, api
):
    def refused(words):
        expect(page.locator("#toast.failed")).to_contain_text(words)
        assert api.lessons() == expected
        page.locator("#toast p").click()

    boxes = [film.boxes["patch"], film.boxes["postcard"], film.cup_boxes[4]]
    api.teach(film.pictures[4], "card", boxes)
    api.rebox(2, 0, boxes[0], "badge")
    api.rebox(2, 0, boxes[2], "cup")
    page = visit(f"{url}/#objects/card")
    news = Frozen(page)
    expect(page.get_by_role("button", name="Frame 0 of lesson 2")).to_be_visible()
    press(page, "Frame 0 of lesson 2")
    expect(page.locator("#frame")).to_be_visible()
    news.frozen = True
    api.forget("badge")
    api.teach(film.pictures[8], "saucer", film.cup_boxes[8])
    expected = api.lessons()

    pointer(page, "#frame .picture").drag([20, 30, 140, 150])
    press(page, "Save box")
    refused("has changed since")
    assert stored(memory, 1).frames[0].boxes[1].xyxy == pytest.approx(boxes[2])

    press(page, "Merge")
    page.locator("#ask select").select_option("badge")
    page.locator("#ask").get_by_role("button", name="Merge").click()
    refused("has changed since")

    page.get_by_role("link", name="Objects").click()
    page.locator("#undo").click()
    refused("undo")
