"""What a teacher says, such as "this is a red mug", as a `Command` for the learner."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.limits import MAX_LABEL_LENGTH, clean_label

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.learning.learner import Learner, Outcome

Kind = Literal["teach", "forget", "not", "none", "undo", "stop"]

_OPENING = r"(?:(?:ok|okay|hey|robot|please|now|no|and|look)[,.!:]? )*"
_CLOSING = r"(?:,? please)?"
_THIS = r"(?:this one|that one|this|that|these|those|it|here)"
_IS = r"(?: is| are|['\u2019]s)"
_ARTICLE = r"(?:a|an|the|my|your|our|some|another) "
_LABEL = rf"(?:{_ARTICLE})?(?P<label>.+?)"
_PHRASES: dict[Kind, str] = {  # the first that fits wins
    "stop": r"stop(?: it| that| learning)?|cancel(?: it| that)?|never ?mind|forget (?:about )?it",
    "undo": r"undo(?: it| that| the last lesson)?|forget (?:that|the last lesson)",
    "none": rf"none of (?:these|those|this|them)(?: are| is)?(?: mine| yours)?"
    rf"|(?:there{_IS} )?nothing here|{_THIS}{_IS} (?:nothing|the background)",
    "not": rf"{_THIS}(?:{_IS} not| (?:is|are)n['\u2019]?t) {_LABEL}",
    "forget": rf"forget (?:about )?{_LABEL}",
    # Without an article only "this is" names a thing: "that is great" is mere talk.
    "teach": rf"(?:{_THIS}{_IS}(?: called|(?: also)?(?= {_ARTICLE}))|(?:this|these){_IS}"
    rf"|learn|teach|(?:learn|remember) this as) {_LABEL}",
}
_NOT_A_NAME = {"a", "an", "the", "my", "not", "this", "that", "it"}  # left by a cut-off sentence


@dataclass(frozen=True)
class Command:
    kind: Kind
    label: str = ""

    @property
    def needs_frames(self) -> bool:
        """Whether the teacher is about to show something."""
        return self.kind in ("teach", "not", "none")

    def resolve(self, known_labels: Iterable[str]) -> "Command":
        """The command with its label spelt as it was taught: speech has no case or set article."""
        known = sorted(known_labels)
        if not self.label or self.label in known:
            return self
        matches = [label for label in known if _as_heard(label) == _as_heard(self.label)]
        if len(matches) > 1:
            raise FewshotError(f"{self.label!r} could be {' or '.join(map(repr, matches))}")
        if matches:
            return replace(self, label=matches[0])
        if self.kind != "teach":
            raise FewshotError(f"no object called {self.label!r} has been taught")
        return self


def parse(text: str) -> Command:
    if len(text) > 5 * MAX_LABEL_LENGTH:
        raise FewshotError(f"a command of {len(text):,} characters is too long")
    sentence = " ".join(text.split()).rstrip(".!,。 ")
    if sentence.isupper():  # some recognisers write nothing but capitals
        sentence = sentence.lower()
    for kind, phrase in _PHRASES.items():
        match = re.fullmatch(f"{_OPENING}(?:{phrase}){_CLOSING}", sentence, re.IGNORECASE)
        if match is None:
            continue
        if "label" not in match.groupdict():
            return Command(kind)
        if match["label"] in _NOT_A_NAME or sentence.endswith("?"):
            break
        return Command(kind, clean_label(match["label"]))
    raise FewshotError(
        f"{text!r} is not understood; say 'this is a mug', 'that is not the mug', "
        "'none of these are mine', 'forget the mug', 'undo' or 'stop'"
    )


def carry_out(learner: "Learner", command: Command, views: Iterable[Any] = ()) -> "Outcome":
    """Changes the memory as a resolved command asks, with the views that were shown for it."""
    match command.kind:
        case "teach":
            return learner.teach(views)
        case "not" | "none":
            return learner.correct(views)
        case "forget":
            return learner.forget(command.label)
        case "undo":
            return learner.undo()
    raise FewshotError("there is no lesson to stop")


def _as_heard(label: str) -> str:
    return re.sub(f"^{_ARTICLE}", "", label.casefold().replace("_", " "))
