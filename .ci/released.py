"""Compares two qport binaries: `released.py OLD NEW`. NEW must keep OLD's flags and JSON fields, and open what OLD stored."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

OLD, NEW = sys.argv[1:]
ROOT = Path(tempfile.mkdtemp())
# Each runs with --json on a copy of the old store, and works without a model.
CALLS = [
    ["bootstrap", "What is the status?"], ["send", "More"], ["flush-transcript", "Title"], ["list-sessions"],
    ["load-session", "First"], ["show-session", "First"], ["fork-session", "First"], ["search-sessions", "status"],
    ["route", "git status"], ["usage"], ["doctor"], ["delete-session", "First"], ["load-session", "missing"],
]


def run(binary: str, folder: Path, *arguments: str, remote: str = "") -> subprocess.CompletedProcess[str]:
    environment = {"HOME": str(ROOT / "home"), "PATH": str(ROOT / "bin")} | ({"QPORT_REMOTE": remote} if remote else {})
    return subprocess.run([binary, *arguments], cwd=folder, env=environment, text=True, capture_output=True, input="")


def fields(value: Any, path: str = "") -> set[str]:
    """The path and the type of everything in a JSON value that is not null."""
    if isinstance(value, dict):
        return {path + "{}"}.union(*(fields(inner, f"{path}.{key}") for key, inner in value.items()))
    if isinstance(value, list):
        return {path + "[]"}.union(*(fields(inner, f"{path}[]") for inner in value))
    return set() if value is None else {f"{path}: {type(value).__name__}"}


def flags(binary: str, command: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", run(binary, ROOT, command, "--help").stdout))


def sessions(binary: str, folder: Path) -> list[tuple[str, str, int]]:
    listed = json.loads(run(binary, folder, "list-sessions", "--json").stdout)
    return sorted((session["session_id"], session["title"], session["message_count"]) for session in listed)


def check_remote(remote: str, source: Path, target: Path) -> None:
    """OLD pushes its store. NEW must pull all of it into an empty one, and push a further turn."""
    run(OLD, source, "push-session", "--all", remote=remote).check_returncode()
    target.mkdir()
    for session_id, _, _ in sessions(OLD, source):
        run(NEW, target, "pull-session", session_id, remote=remote).check_returncode()
        name = f".port_sessions/{session_id}.json"
        assert messages(target / name) == messages(source / name), session_id
    assert sessions(NEW, target) == sessions(OLD, source)
    run(NEW, target, "send", "Again", "--session", "First", remote=remote).check_returncode()
    listed = json.loads(run(NEW, target, "list-sessions", "--remote", "--all-projects", "--json", remote=remote).stdout)
    assert sorted(row["message_count"] for row in listed) == sorted(count for _, _, count in sessions(NEW, target))


def messages(path: Path) -> list[Any]:
    found: list[Any] = json.loads(path.read_text())["messages"]
    return found


(ROOT / "bin").mkdir()
(ROOT / "bin" / "git").symlink_to(shutil.which("git") or sys.exit("git is not on PATH"))
commands = set(re.findall(r'-f -a "([a-z-]+)"', run(OLD, ROOT, "completions", "fish").stdout))
assert "bootstrap" in commands, commands
losses = [f"{command} {flag}" for command in commands for flag in flags(OLD, command) - flags(NEW, command)]

store = ROOT / "project"
subprocess.run(["git", "init", "--quiet", store], check=True)
for arguments in [["bootstrap", "What is the status?"], ["send", "Größe?"], ["flush-transcript", "First"], ["bootstrap", "Second"]]:
    run(OLD, store, *arguments).check_returncode()
pristine = shutil.copytree(store, ROOT / "pristine")
written = sessions(OLD, store)
assert len(written) == 2 and sessions(NEW, store) == written
assert "Größe?" in run(NEW, store, "show-session", "First").stdout

for call in CALLS:
    outcomes = []
    for binary in [OLD, NEW]:
        shutil.rmtree(store)
        shutil.copytree(pristine, store)
        ran = run(binary, store, *call, "--json")
        outcomes.append(fields(json.loads(ran.stdout)) | {f"exit {ran.returncode}"})
    losses += [f"{call[0]} {field}" for field in outcomes[0] - outcomes[1]]

remotes = [f"file://{ROOT}/folder", f"git+file://{ROOT}/bare.git"] if "push-session" in commands else []
subprocess.run(["git", "init", "--quiet", "--bare", ROOT / "bare.git"], check=True)
for number, remote in enumerate(remotes):
    shutil.rmtree(store)
    check_remote(remote, shutil.copytree(pristine, store), ROOT / f"elsewhere-{number}")

shutil.rmtree(ROOT)
if losses:
    sys.exit("lost since the release:\n" + "\n".join(sorted(losses)))
print(f"kept: the flags of {len(commands)} commands, the fields of {len(CALLS)} calls, {len(written)} sessions and {len(remotes)} remotes")
