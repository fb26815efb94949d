"""What a teacher says, such as "this is a red mug", as a `Command`. Other talk is no command."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from fewshot_detection_ros.core.errors import LessonError
from fewshot_detection_ros.core.limits import MAX_LABEL_LENGTH, clean_label

Kind = Literal["teach", "forget", "not", "none", "undo", "redo", "stop", "where"]

_PAUSE = r"[,.!:]? "
_OPENING = rf"(?:(?:ok|okay|hey|robot|please|now|no|and|look){_PAUSE})*"
_CLOSING = r"(?:,? please)?"
_THIS = r"(?:this one|that one|this|that|these|those)"
_IS = r"(?: is| are|['\u2019]s)"
_ARTICLE = r"(?:a|an|the|my|your|our|some|another) "
_NAME = r"(?P<label>.+?)"
_LABEL = rf"(?:{_ARTICLE})?{_NAME}"
_FORMS: list[tuple[Kind, str]] = [  # the first that fits wins
    ("where", rf"where{_IS} {_LABEL}\??"),
    ("stop", r"stop(?: it| that| learning)?|cancel(?: it| that)?|never ?mind"),
    ("undo", r"undo(?: it| that| the last lesson)?"),
    ("redo", r"redo(?: it| that)?"),
    ("none", rf"none of (?:these|those|this|them) (?:are|is) mine|(?:there{_IS} )?nothing here"),
    ("not", rf"(?:{_THIS}|it)(?:{_IS} not| (?:is|are)n['\u2019]?t) {_LABEL}"),
    ("forget", rf"forget (?:about )?{_LABEL}"),
    ("teach", rf"(?:{_THIS}{_IS}(?: called|(?: also)?(?= {_ARTICLE}))|learn) {_LABEL}"),
]
# "This is wrong" is talk, so a name without an article must be one that was taught.
_BARE_NAME = rf"{_THIS}{_IS} {_NAME}"
_NOT_A_NAME = {"a", "an", "the", "my", "not", "this", "that", "it"}  # left by a cut-off sentence


@dataclass(frozen=True)
class Command:
    kind: Kind
    label: str = ""


def addressed(text: str, wake_word: str) -> str | None:
    """What follows the wake word, or None for talk that does not begin with it."""
    words = re.findall(r"\w+", wake_word)
    if not words:
        return text
    called = r"\W+".join(map(re.escape, words))
    match = re.match(rf"\W*(?:(?:ok|okay|hey)\W+)?{called}\b[\s,.!:]*", text, re.IGNORECASE)
    return text[match.end() :] if match else None


def parse(text: str, known_labels: Iterable[str] = ()) -> Command:
    """The command, with a known label spelt as it was taught."""
    if len(text) > 5 * MAX_LABEL_LENGTH:
        raise LessonError(f"a command of {len(text):,} characters is too long")
    sentence = " ".join(text.split()).rstrip(".!,。 ")
    if sentence.isupper():  # some recognisers write nothing but capitals
        sentence = sentence.lower()
    is_question = sentence.endswith("?")
    for kind, form in _FORMS:
        if (is_question and kind != "where") or (match := _said(form, sentence)) is None:
            continue
        if "label" not in match.groupdict():
            return Command(kind)
        if match["label"].lower() not in _NOT_A_NAME:
            label = clean_label(match["label"])
            if kind == "teach":  # only that may bring a new label
                return Command(kind, _as_taught(label, known_labels) or label)
            return Command(kind, taught_label(label, known_labels))
    match = None if is_question else _said(_BARE_NAME, sentence)
    if match and (known := _as_taught(match["label"], known_labels)):
        return Command("teach", known)
    raise LessonError(
        f"{text!r} is not understood; say 'this is a mug', 'that is not the mug', "
        "'none of these are mine', 'forget the mug', 'where is the mug?', 'undo', "
        "'redo' or 'stop'"
    )


def taught_label(name: str, known_labels: Iterable[str]) -> str:
    """The label that a spoken name means, spelt as it was taught."""
    if (label := _as_taught(name, known_labels)) is None:
        raise LessonError(f"no object called {name!r} has been taught")
    return label


def _said(form: str, sentence: str) -> re.Match[str] | None:
    return re.fullmatch(f"{_OPENING}(?:{form}){_CLOSING}", sentence, re.IGNORECASE)


def _as_taught(name: str, known_labels: Iterable[str]) -> str | None:
    """Speech has no case, no set article, and no set spaces: "screw driver"."""
    known = sorted(known_labels)
    if name in known:
        return name
    matches = [label for label in known if _as_heard(label) == _as_heard(name)]
    if len(matches) > 1:
        raise LessonError(f"{name!r} could be {' or '.join(map(repr, matches))}")
    return matches[0] if matches else None


def _as_heard(label: str) -> str:
    words = re.sub(r"[_-]", " ", label.casefold())
    return re.sub(rf"^{_ARTICLE}|(?<!\d) | (?!\d)", "", words)
