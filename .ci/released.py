"""Compares two qport binaries: `released.py OLD NEW`. NEW must keep OLD's flags and JSON fields, and open its store."""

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


def run(binary: str, folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    environment = {"HOME": str(ROOT / "home"), "PATH": str(ROOT / "bin")}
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

shutil.rmtree(ROOT)
if losses:
    sys.exit("lost since the release:\n" + "\n".join(sorted(losses)))
print(f"kept: the flags of {len(commands)} commands, the fields of {len(CALLS)} calls, and {len(written)} sessions")
