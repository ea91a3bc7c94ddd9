"""Runs five real harnesses against a model with each of five defects, through `corrigo run` and with no repairs.

    cargo build && python3 tests/e2e/harnesses.py [--only HARNESS] [--defect NAME]

It needs Linux and npm. The harnesses are installed under target/harnesses, and run in a network namespace that has
only loopback, each with a fresh HOME whose own settings name another base URL. The exit status is 0 if every run
through corrigo wrote the right file.
"""

import argparse
import contextlib
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from support import CORRIGO, ROOT, Json, Turn, provider

INSTALLED = ROOT / "target/harnesses"
PACKAGES = {
    "node": "22.24.0",
    "@anthropic-ai/claude-code": "2.1.358",
    "@earendil-works/pi-coding-agent": "1.11.0",
    "@openai/codex": "0.177.4",
    "@qwen-code/qwen-code": "0.24.4",
    "opencode-ai": "1.19.5",
}
# These put their binary in place from an install script.
SCRIPTED = ["node", "@anthropic-ai/claude-code", "opencode-ai"]

MODEL = "scripted-model"
PROMPT = "Write the greeting to out.txt."
COMMAND = 'echo "hello,  world" > out.txt'
EXPECTED = "hello,  world\n"
# Nothing listens here, so a harness that prefers its user's setting to corrigo's fails.
ELSEWHERE = "http://127.0.0.1:9"
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DO_NOT_TRACK": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
    "QWEN_TELEMETRY_ENABLED": "0",
}


@dataclass(frozen=True)
class Harness:
    arguments: list[str]
    tool: str
    command_key: str
    number_key: str
    settings_path: str
    settings: str


HARNESSES = {
    "opencode": Harness(
        ["run", "-m", MODEL, PROMPT],
        "bash",
        "command",
        "timeout",
        ".config/opencode/opencode.json",
        json.dumps({"model": "openai/gpt-4o", "provider": {"openai": {"options": {"baseURL": ELSEWHERE}}}}),
    ),
    "qwen": Harness(
        ["-m", MODEL, "--approval-mode", "auto-edit", "--allowed-tools", "run_shell_command", "-p", PROMPT],
        "run_shell_command",
        "command",
        "timeout",
        ".qwen/settings.json",
        json.dumps(
            {
                "modelProviders": {"openai": [{"id": MODEL, "baseUrl": ELSEWHERE, "envKey": "OPENAI_API_KEY"}]},
                "privacy": {"usageStatisticsEnabled": False},
            }
        ),
    ),
    "pi": Harness(
        ["--model", MODEL, "-p", PROMPT],
        "bash",
        "command",
        "timeout",
        ".pi/agent/models.json",
        json.dumps({"providers": {"openai": {"baseUrl": ELSEWHERE}}}),
    ),
    "codex": Harness(
        ["exec", "-m", MODEL, "--skip-git-repo-check", "--sandbox", "workspace-write", PROMPT],
        "exec_command",
        "cmd",
        "yield_time_ms",
        ".codex/config.toml",
        f'model_provider = "own"\n[model_providers.own]\nname = "own"\nbase_url = "{ELSEWHERE}"\n'
        "[analytics]\nenabled = false\n",
    ),
    "claude": Harness(
        ["-p", PROMPT, "--model", MODEL, "--allowedTools", "Bash"],
        "Bash",
        "command",
        "timeout",
        ".claude/settings.json",
        json.dumps({"env": {"ANTHROPIC_BASE_URL": ELSEWHERE}}),
    ),
}


def sound(harness: Harness) -> Turn:
    return Turn(calls=((harness.tool, json.dumps({harness.command_key: COMMAND})),))


def hermes_leak(harness: Harness) -> Turn:
    call = json.dumps({"name": harness.tool, "arguments": {harness.command_key: COMMAND}})
    return Turn(content=f"<think>One command will do.</think>\n<tool_call>\n{call}\n</tool_call>")


def xml_leak(harness: Harness) -> Turn:
    parameter = f"<parameter={harness.command_key}>\n{COMMAND}\n</parameter>"
    return Turn(content=f"<tool_call>\n<function={harness.tool}>\n{parameter}\n</function>\n</tool_call>")


def bare_quotes(harness: Harness) -> Turn:
    return Turn(calls=((harness.tool, f'{{"{harness.command_key}": "{COMMAND}"}}'),))


def mistyped(harness: Harness) -> Turn:
    return Turn(calls=((harness.tool, json.dumps({harness.command_key: COMMAND, harness.number_key: "20000"})),))


def loop(_: Harness) -> Turn:
    return Turn(reasoning="Wait, let me think about the file again. " * 1600, finish="length")


DEFECTS = {defect.__name__: defect for defect in (hermes_leak, xml_leak, bare_quotes, mistyped, loop)}


def model(harness: Harness, defect: Callable[[Harness], Turn]) -> Callable[[Json], Turn]:
    """A model that makes its mistake once and never mends it by itself. Only a loop ends when it is asked again."""
    turns = iter([defect(harness), *([sound(harness)] if defect is loop else [])])

    def answer(request: Json) -> Turn:
        tools = [tool["function"]["name"] for tool in request.get("tools", [])]
        done = Turn(content="Done.")
        return next(turns, done) if harness.tool in tools else done

    return answer


@dataclass(frozen=True)
class Workspace:
    """A fresh HOME and an empty repository for one run of a harness."""

    home: Path
    work: Path

    def put(self, path: str, text: str) -> Path:
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def written(self) -> str | None:
        file = self.work / "out.txt"
        return file.read_text() if file.exists() else None

    def run(self, command: list[str], seconds: float = 120) -> tuple[int, str]:
        """The command's exit status, and all that it printed. The command is killed after `seconds`."""
        env = QUIET | {"HOME": str(self.home), "PATH": f"{INSTALLED}/node_modules/.bin:/usr/bin:/bin"}
        env |= {"OPENAI_API_KEY": "made-up", "OPENAI_BASE_URL": ELSEWHERE, "ANTHROPIC_AUTH_TOKEN": "made-up"}
        with tempfile.TemporaryFile("w+") as log:
            child = subprocess.Popen(
                command,
                cwd=self.work,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(seconds)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            status = child.wait()
            log.seek(0)
            return status, log.read()


@contextlib.contextmanager
def workspace() -> Iterator[Workspace]:
    # Not under /tmp, where Codex refuses to set up its sandbox's helpers.
    with tempfile.TemporaryDirectory(dir=INSTALLED.parent) as scratch:
        space = Workspace(Path(scratch, "home"), Path(scratch, "work"))
        space.home.mkdir()
        subprocess.run(["git", "init", "--quiet", space.work], check=True)
        yield space


def writes_the_file(name: str, defect: Callable[[Harness], Turn], repairs: bool) -> tuple[bool, str]:
    """Whether the harness wrote the right file and left its settings alone, and all that it printed."""
    harness = HARNESSES[name]
    with workspace() as space, provider(model(harness, defect)) as url:
        settings = space.put(harness.settings_path, harness.settings)
        off = [f"--{stage}=off" for stage in ("json", "coerce", "leak", "think", "loops")] + ["--attempts=1"]
        command = [CORRIGO, "run", "--upstream", url, "--upstream-api", "chat", *([] if repairs else off)]
        _, printed = space.run([*command, "--", name, *harness.arguments])
        return space.written() == EXPECTED and ELSEWHERE in settings.read_text(), printed


def install() -> None:
    manifest = INSTALLED / "package.json"
    wanted = json.dumps({"private": True, "dependencies": PACKAGES, "allowScripts": dict.fromkeys(SCRIPTED, True)})
    INSTALLED.mkdir(parents=True, exist_ok=True)
    manifest.write_text(wanted)
    subprocess.run(["npm", "install", "--no-fund", "--no-audit", "--loglevel=error"], cwd=INSTALLED, check=True)


def isolate() -> None:
    """Installs the harnesses, and starts this script again in a network namespace that has only loopback."""
    if "HARNESSES_ISOLATED" not in os.environ:
        install()
        command = ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv]
        os.execvpe(command[0], command, os.environ | {"HARNESSES_ISOLATED": "1"})
    set_interface_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_interface_flags, struct.pack("16sh22x", b"lo", up))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=HARNESSES)
    parser.add_argument("--defect", action="append", choices=DEFECTS)
    parser.add_argument("--no-baseline", action="store_true", help="skip the runs with every repair off")
    args = parser.parse_args()
    isolate()

    runs = [(name, defect) for name in args.only or HARNESSES for defect in args.defect or DEFECTS]
    repaired = unaided = 0
    for name, defect in runs:
        is_right, printed = writes_the_file(name, DEFECTS[defect], repairs=True)
        line = f"{name:9} {defect:12} {'right' if is_right else 'WRONG'}"
        repaired += is_right
        if not args.no_baseline:
            is_right_unaided, _ = writes_the_file(name, DEFECTS[defect], repairs=False)
            line += f"   repairs off: {'right' if is_right_unaided else 'wrong'}"
            unaided += is_right_unaided
        print(line if is_right else f"{line}\n{printed[-2000:]}", flush=True)
    print(f"{repaired} of {len(runs)} through corrigo" + ("" if args.no_baseline else f"; {unaided} with repairs off"))
    return 0 if repaired == len(runs) else 1


if __name__ == "__main__":
    sys.exit(main())
