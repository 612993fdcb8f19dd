"""What is installed on each supported system."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("system", "machine", "expected"),
    [
        ("linux", "x86_64", {"ai-edge-litert", "litert-torch"}),
        ("darwin", "arm64", {"ai-edge-litert", "litert-torch"}),
        ("linux", "aarch64", {"ai-edge-litert"}),
        ("win32", "AMD64", {"ai-edge-litert", "psutil"}),
        ("linux", "armv7l", {"tflite-runtime"}),
        ("linux", "armv8l", {"tflite-runtime"}),
    ],
)
def test_a_system_is_asked_only_for_what_has_wheels_there(system, machine, expected):
    wanted = map(Requirement, [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["train"]])
    environment = {"sys_platform": system, "platform_machine": machine}
    names = {one.name for one in wanted if not one.marker or one.marker.evaluate(environment)}
    assert names & {"ai-edge-litert", "tflite-runtime", "litert-torch", "psutil"} == expected
