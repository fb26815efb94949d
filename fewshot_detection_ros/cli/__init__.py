"""The `fewshot` command. None of its modules imports torch or ROS until a command runs."""

import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from fewshot_detection_ros.cli import terminal
from fewshot_detection_ros.cli.options import with_settings
from fewshot_detection_ros.core.errors import FewshotError

COMMANDS = {  # by the panel of the help, and then by their module
    "Teach and detect": {
        "console": ["console"],
        "robot": ["demo", "doctor"],
        "teach": ["teach", "correct"],
        "detect": ["detect"],
        "review": ["review"],
    },
    "See and edit the memory": {
        "memory": [
            *("list_objects", "lessons", "show"),
            *("rename", "remove", "rebox", "forget", "undo", "redo", "retrain"),
        ]
    },
    "Share it and keep it safe": {"memory": ["export", "merge", "backup", "restore"]},
    "Research and recordings": {
        "evaluate": ["evaluate"],
        "robot": ["replay"],
        "fitting": ["train_base", "calibrate"],
    },
}


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 1 for bad input, 2 for bad usage, 130 after Ctrl-C."""
    arguments = sys.argv[1:] if arguments is None else arguments
    terminal.start()
    try:
        return _app()(list(arguments) or ["--help"], "fewshot", standalone_mode=False) or 0
    except KeyboardInterrupt:  # while the commands are still being imported
        return 130
    except typer.TyperException as error:
        return _fail(error.format_message(), error.exit_code)
    except FewshotError as error:
        return _fail(str(error))
    except OSError as error:  # a full disk, a folder that may not be written
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _app() -> typer.Typer:
    app = typer.Typer(
        help="Show a robot an object, name it, and have it detected seconds later.",
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for panel, modules in COMMANDS.items():
        for module, names in modules.items():
            for name in names:
                function = getattr(import_module(f"{__name__}.{module}"), name)
                typed_as = name.removesuffix("_objects").replace("_", "-")
                app.command(typed_as, rich_help_panel=panel)(with_settings(function))
    return app


def _fail(message: str, status: int = 1) -> int:
    print("error:", *message.splitlines(), file=sys.stderr)
    return status
