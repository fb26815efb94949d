"""What the commands share: options made from `Settings`, and the detector that they open."""

import inspect
import re
from collections.abc import Callable
from dataclasses import Field, fields
from functools import partial, wraps
from typing import Annotated, Any

import typer

from fewshot_detection_ros.api import ObjectDetector
from fewshot_detection_ros.cli.terminal import progress
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import HeadSettings, Settings
from fewshot_detection_ros.sources.files import finite_number

Function = Callable[..., None]

_METAVARS = {str: "TEXT", int: "N", float: "X"}

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for other programs.")]
BoxText = Annotated[
    str | None,
    typer.Option(
        metavar="X1,Y1,X2,Y2",
        help="The object's corners on the first picture, in pixels. Tracking supplies the rest.",
    ),
]
FrameCount = Annotated[
    int,
    typer.Option(
        min=1,
        metavar="N",
        help="How many frames to take, evenly, when following --box or from a video.",
    ),
]


def with_settings(command: Function) -> Function:
    """Turns each parameter that is a `Settings` group into an option for each of its fields."""
    declared = inspect.signature(command, eval_str=True).parameters.values()
    groups = {
        each.name: each.annotation
        for each in declared
        if type(each.annotation) is type and issubclass(each.annotation, Settings)
    }

    @wraps(command)
    def run(context: typer.Context, **values: Any) -> None:
        def is_given(name: str) -> bool:
            source = context.get_parameter_source(name)
            return source is not None and source.name != "DEFAULT"

        given = {name: value for name, value in values.items() if is_given(name)}
        plain = {each.name: values[each.name] for each in declared if each.name not in groups}
        command(**plain, **{name: group.take_from(given) for name, group in groups.items()})

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter("context", keyword, annotation=typer.Context)]
    parameters += [each.replace(kind=keyword) for each in declared if each.name not in groups]
    parameters += [_option(group, each) for group in groups.values() for each in fields(group)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def parse_box(text: str | None) -> list[float] | None:
    """Takes a box as `detect` prints it, too."""
    if text is None:
        return None
    words = re.findall(r"[^\s,\[\]()]+", text)
    if len(words) != 4:
        raise FewshotError(f"--box takes four numbers, X1,Y1,X2,Y2, not {text!r}")
    x1, y1, x2, y2 = (finite_number(word, "each value of --box") for word in words)
    if x2 <= x1 or y2 <= y1:
        raise FewshotError(f"--box takes two corners, top left then bottom right, not {text!r}")
    return [x1, y1, x2, y2]


def _option(group: type[Settings], declared: Field[Any]) -> inspect.Parameter:
    name = declared.name + group.SUFFIX
    choices = declared.metadata["choices"]
    is_remembered = group is HeadSettings  # by a memory, so a flag must have a --no- form too
    off_unless_given = declared.default is False and not is_remembered
    option = typer.Option(
        *([f"--{name.replace('_', '-')}"] if off_unless_given else []),  # it needs no --no-name
        help=declared.metadata["description"]
        + (f" One of {', '.join(choices)}." if choices else ""),
        metavar=_METAVARS.get(type(declared.default)),
        rich_help_panel=re.sub(r"\B(?=[A-Z])", " ", group.__name__).capitalize(),
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=declared.default,
        annotation=Annotated[type(declared.default), option],
    )


def open_detector(*groups: Settings) -> ObjectDetector:
    """It shows a lesson's progress, and prints each change once that is stored."""
    return ObjectDetector(
        progress=partial(progress, description="Looking"),
        on_change=lambda outcome: print(outcome.message, flush=True),
        **{name: value for group in groups for name, value in group.keywords().items()},
    )
