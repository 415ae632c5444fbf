"""Runs another commit's source with this interpreter and its installed dependencies."""

import subprocess
import sys
from pathlib import Path

from tests.support.services import ROOT, find_program, install_cached

FIRST_RELEASE = "a66c425"


def resolve_commit(revision):
    """Return the full hash of `revision`, or None if git is missing or the checkout's history does not contain it."""
    if not find_program("git"):
        return None
    command = ["git", "-C", ROOT, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def extract_commit(commit_hash):
    """Return a cached directory that contains the files of `commit_hash`."""

    def extract_archive(directory):
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit_hash])
        subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)

    return install_cached(f"commit-{commit_hash}", extract_archive)


def select_source(commands, source_directory):
    """Make `commands` run the package in `source_directory`, and verify that the installed one does not shadow it."""
    commands.env["PYTHONPATH"] = str(source_directory)
    program = [sys.executable, "-c", "import streamproc; print(streamproc.__file__)"]
    imported_path = subprocess.check_output(
        program, env=commands.build_environment(), cwd=commands.directory, text=True
    )
    assert Path(imported_path.strip()) == source_directory / "streamproc" / "__init__.py", imported_path
