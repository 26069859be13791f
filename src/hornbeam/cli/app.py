"""The commands, gathered. Each is the function of its name in the module of its name."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import hornbeam

COMMANDS = (
    "demo",
    *("explain", "plan", "serve", "posteriors", "decide", "sensitivity", "monitor", "sample", "validate"),
    *("learn", "fit", "predict", "effect", "why", "info", "convert"),
)


def app_for(arguments: Sequence[str] = ()) -> typer.Typer:
    """The command line. Reading every command's options is slow, so it has only the one that is named."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback(invoke_without_command=True)(_before_any_command)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        app.command()(getattr(import_module(f"hornbeam.cli.{name}"), name))
    return app


def _before_any_command(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Explain observations in a Bayesian network, predict with intervals, or find why an outcome happens."""
    if version:
        print(f"hornbeam {hornbeam.__version__}")
        raise typer.Exit
