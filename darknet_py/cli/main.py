"""Finds the command, and turns faults into messages and exit statuses."""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from darknet_py import __version__
from darknet_py.cli.terminal import note, report
from darknet_py.errors import DarknetError, DarknetWarning, UsageError, presentable, suggest

COMMANDS = (
    "detect",
    "classify",
    "serve",
    "inspect",
    "eval",
    "export",
    "new",
    "train",
    "bench",
    "models",
    "demo",
)


class _Commands(click.Group):
    """Imports only the command that is run, to keep start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            ctx.fail(f"There is no command {name!r}.{suggest(name, COMMANDS)}")
        command: click.Command = importlib.import_module(f"darknet_py.cli.{name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        with _in_our_words(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings(), _in_our_words(ctx):
                warnings.simplefilter("default", DarknetWarning)
                # We have a limit of our own, and a 108-megapixel phone is no attack.
                warnings.filterwarnings("ignore", "Image size .* decompression bomb")
                warnings.filterwarnings("ignore", "Glyph")  # a chart gives each class's number too
                warnings.showwarning = _show_warning
                result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except DarknetError as error:
            _fail(error, 2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            sys.exit(130)  # before click takes it for an ordinary failure; `start` words it
        except MemoryError:
            _fail("Out of memory. Try a smaller --size or --batch, or fewer --threads.", 1)
        except OSError as error:
            _fail(_explain(error), 1)


@contextmanager
def _in_our_words(ctx: click.Context) -> Iterator[None]:
    """Take the secrets out of click's messages, which quote arguments, and help Darknet's users."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        from darknet_py.cli.darknet_words import advice_for

        advice = advice_for(ctx.meta["words"])
        message = advice if "\n" in advice else f"{error.format_message()} {advice}".strip()
        raise click.UsageError(presentable(message), error.ctx) from None


def _show_warning(message: object, *args: Any, **keywords: Any) -> None:
    note(f"Warning: {message}")


def _explain(error: OSError) -> str:
    if error.filename is not None:
        return f"{error.filename}: {error.strerror}."
    try:
        sys.stdout.flush()
    except OSError:  # or Python would try again as it exits, and print a traceback
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if isinstance(error, BrokenPipeError):
        return "Stopped, because the program that was reading the output has closed it."
    return f"The output cannot be written ({error.strerror or error})."


def _fail(message: object, status: int) -> NoReturn:
    report(message)
    sys.exit(status)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="darknet-py")
def cli() -> None:
    """Run, inspect, train and export Darknet models.

    \b
    Example:
      darknet-py detect --cfg yolov3.cfg --weights yolov3.weights img.jpg
    """


def _tune_process() -> None:
    """Settings that suit a process of our own. The library makes none of them."""
    # OpenBLAS would start a spinning thread on every core, for products too small to share.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Freeing a large block teaches glibc to keep memory of that size. Otherwise it returns each
    # frame's arrays to the system, and faulting them in again takes as long as a small network.
    bytes(30 * 2**20)
    # Starting up makes many objects that stay, and the collector would go over them often.
    gc.set_threshold(50_000)
    # The last collection takes a tenth of a short run, and frees nothing.
    atexit.register(gc.freeze)
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it remarks on a read-only home folder
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def run() -> None:
    _tune_process()
    # On Windows, click would expand "$" and "*", also in a password. We expand patterns ourselves.
    cli(prog_name="darknet-py", windows_expand_args=False)
