"""Declares ROS parameters, with descriptions and ranges, from the settings' dataclasses."""

from collections.abc import Collection
from dataclasses import Field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.parameter import Parameter

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import MemorySettings, Settings

S = TypeVar("S", bound=Settings)
M = TypeVar("M", bound=MemorySettings)


def declare(node: Node, group: type[S], live: Collection[str] = (), **defaults: Any) -> S:
    """Declares a group's settings and returns them as given. Only those in `live` can change."""
    values = {}
    given_names = set(defaults)
    for field in fields(group):
        descriptor = _descriptor(field, read_only=field.name not in live)
        try:
            if _is_given(node, field.name):
                given_names.add(field.name)
            default = defaults.get(field.name, field.default)
            given = node.declare_parameter(field.name, default, descriptor)
        except ParameterException as error:
            raise FewshotError(str(error)) from error
        values[field.name] = _typed(given, field.default)
    settings = group(**{name: values[name] for name in given_names})

    def check(changes: list[Parameter]) -> SetParametersResult:
        try:
            changed = {p.name: _typed(p, values[p.name]) for p in changes if p.name in live}
            replace(settings, **changed)  # the settings check themselves
        except FewshotError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(check)
    return settings


def declare_with_memory(node: Node, group: type[M]) -> M:
    """Declares a group whose default memory is the namespace's own, so robots never share one."""
    default = Path(MemorySettings().memory)
    per_namespace = str(default.parent / node.get_namespace().lstrip("/") / default.name)
    settings = declare(node, group, memory=per_namespace)
    return replace(settings, memory=settings.memory or per_namespace)


def _is_given(node: Node, name: str) -> bool:
    """Whether the user set the parameter: only then has it a value with no default declared."""
    probe = node.declare_parameter(name, None, ParameterDescriptor(dynamic_typing=True))
    node.undeclare_parameter(name)
    return probe.value is not None


def _descriptor(field: Field[Any], read_only: bool) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=field.metadata["description"],
        read_only=read_only,
        dynamic_typing=isinstance(field.default, float),  # people write 1 for 1.0
    )
    if choices := field.metadata["choices"]:
        descriptor.additional_constraints = f"One of {', '.join(choices)}."
    if between := field.metadata["between"]:
        low, high = between
        if isinstance(field.default, float):
            float_range = FloatingPointRange(from_value=float(low), to_value=float(high))
            descriptor.floating_point_range = [float_range]
        else:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    return descriptor


def _typed(given: Parameter, like: Any) -> Any:
    if not isinstance(like, float):
        return given.value
    if given.type_ not in (Parameter.Type.INTEGER, Parameter.Type.DOUBLE):
        raise FewshotError(f"{given.name} must be a number, not {given.value!r}")
    return float(given.value)
