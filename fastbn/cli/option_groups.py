"""Groups of click options. A group is a dataclass, whose fields declare the options."""

from collections.abc import Callable
from dataclasses import field, fields, is_dataclass
from functools import wraps
from inspect import get_annotations
from typing import Any

import click

type Command = Callable[..., None]
type Decorator = Callable[[Command], Command]


def declare_option(*flags: str, **attributes: Any) -> Any:
    """Return the field of a `click.option`. By default, the flag is named after the field."""

    def create_decorator(name: str) -> Decorator:
        return click.option(*flags or [f"--{name.replace('_', '-')}"], name, **attributes)

    return field(metadata={"create_decorator": create_decorator})


def to_field(decorator: Decorator) -> Any:
    """Return the field of a click argument or option that has the same name."""
    return field(metadata={"create_decorator": lambda _: decorator})


def add_option_groups(command: Command) -> Command:
    """Add the options of each parameter of `command` whose type is a group."""
    for name, annotation in reversed(get_annotations(command).items()):
        if isinstance(annotation, type) and is_dataclass(annotation):
            command = _add_group(command, name, annotation)
    return command


def _add_group(command: Command, name: str, group_type: type) -> Command:
    """Add the options of `group_type`, and pass their values as its instance `name`."""

    @wraps(command)
    def run_command(**arguments: object) -> None:
        values = {x.name: arguments.pop(x.name) for x in fields(group_type)}
        command(**arguments, **{name: group_type(**values)})

    decorated: Command = run_command
    for group_field in reversed(fields(group_type)):
        decorated = group_field.metadata["create_decorator"](group_field.name)(decorated)
    return decorated
