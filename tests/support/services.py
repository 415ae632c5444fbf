"""Find the external programs that tests use. A missing one skips its tests, except in CI, where it fails them."""

import fcntl
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache"
IN_CI = os.environ.get("CI", "").lower() in {"true", "1"}


def find_program(program):
    """The program's path, from the tools that `make tools` installs or from PATH; None if there is none."""
    return shutil.which(program, path=CACHE / "tools" / "bin") or shutil.which(program)


def fail_in_ci(reason):
    if IN_CI:
        pytest.fail(f"{reason}, and CI does not skip tests", pytrace=False)


def skip_or_fail_in_ci(reason):
    fail_in_ci(reason)
    pytest.skip(reason)


def require_program(program):
    """Return the path of `program`, or skip the calling test if it is not installed."""
    return find_program(program) or skip_or_fail_in_ci(f"{program} is not installed")


def install_cached(name, install):
    """Return the directory `.cache/name`, populated once by `install(directory)` under a file lock."""
    directory = CACHE / name
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / ".complete").exists():
            install(directory)
            (directory / ".complete").touch()
    return directory


def build_isolated_environment(address):
    """Return environment variables that direct every unconfigured client to `address`."""
    return {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://{address}",
        "OPENAI_BASE_URL": f"http://{address}/v1",
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{address}",
        "STREAMPROC_KAFKA": address,
        "STREAMPROC_HTTP": "127.0.0.1:0",
        "STREAMPROC_METRICS": "127.0.0.1:0",
    }
