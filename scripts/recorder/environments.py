"""One pinned environment for each framework, under .cache, because their dependencies conflict."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
APPLICATIONS = Path(__file__).parent / "applications"
ENVIRONMENTS = (ROOT / ".cache" / "recorder").resolve()


def run_uv(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def install_python_application(name: str, upgrade: bool) -> list[str | Path]:
    source, environment = APPLICATIONS / name, ENVIRONMENTS / name
    pins = source / "requirements.txt"
    run_uv("venv", "--allow-existing", "--python", sys.executable, environment)
    if upgrade:
        options = ["--upgrade", "--no-header", "--no-annotate", "--python", environment]
        run_uv("pip", "compile", *options, source / "requirements.in", "--output-file", pins)
    run_uv("pip", "sync", "--python", environment, pins)
    return [environment / "bin" / "python", source / "application.py"]


def install_node_application(name: str, upgrade: bool) -> list[str | Path]:
    source, environment = APPLICATIONS / name, ENVIRONMENTS / name
    shutil.copytree(source, environment, dirs_exist_ok=True)  # Node resolves imports from the script's directory
    # The latest @opentelemetry packages conflict as peers, so their pins are edited manually.
    packages = [f"{package}@latest" for package in read_versions(name) if upgrade and "@opentelemetry/" not in package]
    options = ["--save-exact", "--no-package-lock", "--no-audit", "--no-fund", "--no-update-notifier"]
    subprocess.run(
        ["npm", "install", "--loglevel=error", "--ignore-scripts", *options, *packages], cwd=environment, check=True
    )
    shutil.copy(environment / "package.json", source)
    return ["node", environment / "application.mjs"]


def is_node_application(name: str) -> bool:
    return (APPLICATIONS / name / "package.json").exists()


def install_application(name: str, upgrade: bool = False) -> list[str | Path]:
    """Return the command that runs the application. `upgrade` first moves its pins to the current releases."""
    return (install_node_application if is_node_application(name) else install_python_application)(name, upgrade)


def read_versions(name: str) -> dict[str, str]:
    """Return the pinned version of each direct dependency."""
    source = APPLICATIONS / name
    if is_node_application(name):
        return json.loads((source / "package.json").read_text())["dependencies"]
    pins = dict(line.split("==") for line in (source / "requirements.txt").read_text().splitlines())
    packages = [line.partition("[")[0] for line in (source / "requirements.in").read_text().splitlines()]
    return {package: pins[package] for package in packages}
