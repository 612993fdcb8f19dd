"""Runs the real command in a process of its own."""

import json
import subprocess
import sys

HOST_ONLY = ("torch", "scipy", "sklearn", "onnx", "litert_torch", "ai_edge_quantizer")


def argv(*words, blocked=HOST_ONLY, prelude=""):
    """By default the host's libraries cannot be imported, as on a device."""
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({blocked!r}))\n{prelude}\nfrom edge_cl.cli import main; main()"
    )
    return [sys.executable, "-c", code, *map(str, words)]


def run(*words, stdin=b"", env=None, check=True, **options):
    done = subprocess.run(argv(*words, **options), input=stdin, capture_output=True, env=env, timeout=900)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert not check or done.returncode == 0, done.stderr
    return done


def records(*words, **options):
    return [json.loads(line) for line in run(*words, "--json", **options).stdout.splitlines()]


def failure(*words, **options):
    """The one line that a failing command prints."""
    done = run(*words, check=False, **options)
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr
