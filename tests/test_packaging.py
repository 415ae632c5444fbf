"""What a user installs runs on its own, away from the checkout and with no development dependency."""

import itertools
import re
import shutil
import subprocess
import sys
import tomllib
import venv

import pytest

from tests.support.services import ROOT, require_program, skip_or_fail_in_ci

pytestmark = [pytest.mark.service, pytest.mark.timeout(600)]  # the first test downloads every dependency

IMPORT_ALL_MODULES = """
import pkgutil, streamproc
for module in pkgutil.walk_packages(streamproc.__path__, "streamproc."):
    if not module.name.endswith("__main__"):
        __import__(module.name)
"""


def run_command(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_pip(environment, *arguments):
    run_command(sys.executable, "-m", "uv", "pip", *arguments, "--python", environment, cwd=environment)


def assert_demo_runs(environment, cwd):
    location = run_command(
        environment / "bin" / "python", "-c", "import streamproc; print(streamproc.__file__)", cwd=cwd
    )
    assert location.startswith(str(environment))
    summary = run_command(environment / "bin" / "streamproc", "demo", cwd=cwd)
    assert all(status in summary for status in ("PASS", "FAIL", "REVIEW", "UNJUDGED"))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Both tests share it, so that the dependencies are installed once."""
    directory = tmp_path_factory.mktemp("environment")
    venv.create(directory, symlinks=True)
    return directory


def install_package(environment, requirement):
    run_pip(environment, "uninstall", "streamproc")
    run_pip(environment, "install", "--constraint", ROOT / "constraints.txt", requirement)


def test_confluent_kafka_floor_renews_tokens_in_the_background():
    """Version 2.12 calls `oauth_cb` only from `poll`, so an admin client never authenticates to MSK."""
    floor = re.search(r'"confluent-kafka>=([\d.]+)', (ROOT / "pyproject.toml").read_text())[1]
    assert tuple(map(int, floor.split("."))) >= (2, 16, 2)


def test_every_dependency_is_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = itertools.chain(project["dependencies"], *project["optional-dependencies"].values())
    pinned = {line.partition("==")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    assert {re.match(r"[\w-]+", requirement)[0] for requirement in declared} <= pinned | {"streamproc"}, (
        "run `make constraints`"
    )


def test_wheel_built_from_dockerfile_inputs_runs_demo(environment, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    lines = [line.split() for line in (ROOT / "deploy" / "Dockerfile").read_text().splitlines()]
    for name in (
        name for words in lines if words[:1] == ["COPY"] and "--from=build" not in words for name in words[1:-1]
    ):
        assert f"!{name}" in (ROOT / ".dockerignore").read_text().splitlines()
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    run_command(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", tmp_path, source, cwd=tmp_path)
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("streamproc-*.whl")
    install_package(environment, wheel)
    run_command(environment / "bin" / "python", "-c", IMPORT_ALL_MODULES, cwd=tmp_path)
    assert_demo_runs(environment, tmp_path)


def test_install_from_git_url_runs_demo(environment, tmp_path):
    require_program("git")
    if not (ROOT / ".git").exists():
        skip_or_fail_in_ci("this is not a git checkout")
    install_package(environment, f"streamproc @ git+{ROOT.as_uri()}")
    assert_demo_runs(environment, tmp_path)
