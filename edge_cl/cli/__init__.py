"""The `edge-cl` command. A subcommand's module is imported only when it is used."""

from __future__ import annotations

import io
import logging
import os
import re
import signal
import sys
from importlib import import_module
from typing import NoReturn

import click

from edge_cl.errors import EdgeError

MODULES = {
    "listen": "edge_cl.cli.listen",
    "classify": "edge_cl.cli.classify",
    "teach": "edge_cl.cli.learn",
    "ignore": "edge_cl.cli.learn",
    "enroll-domain": "edge_cl.cli.learn",
    "status": "edge_cl.cli.state",
    "forget": "edge_cl.cli.state",
    "undo": "edge_cl.cli.state",
    "backup": "edge_cl.cli.state",
    "restore": "edge_cl.cli.state",
    "update": "edge_cl.cli.state",
    "devices": "edge_cl.cli.listen",
    "doctor": "edge_cl.cli.doctor",
    "demo": "edge_cl.cli.demo",
    "train": "trainer_host.cli",
    "synthesise": "trainer_host.cli",
    "refit": "trainer_host.cli",
    "export": "trainer_host.cli",
    "import-backbone": "trainer_host.cli",
    "evaluate": "trainer_host.cli",
    "predict": "trainer_host.cli",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        if MODULES[cmd_name].startswith("edge_cl"):
            # The device's matrices are tiny, and idle BLAS threads spin. This must precede NumPy's import.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        command: click.Command = getattr(import_module(MODULES[cmd_name]), cmd_name.replace("-", "_"))
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="edge-cl")
def commands() -> None:
    """Recognise sounds on a small device, and keep learning without storing audio."""


def report(error: object) -> None:
    """A URL that a message repeats may hold a password, so only its scheme is kept."""
    line = re.sub(r"(?i)\b((?:rtsp|mqtt)s?:/+)(?!USER@)[^\s/]\S*", r"\1...", " ".join(str(error).splitlines()))
    click.echo(f"edge-cl: {line}", err=True)


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label must not stop a listener in an ASCII locale
    for package in ("edge_cl", "trainer_host"):
        logger = logging.getLogger(package)
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        sys.exit(commands(prog_name="edge-cl", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        report(error.format_message())
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except (EdgeError, OSError) as error:
        report(error)
        sys.exit(1)
