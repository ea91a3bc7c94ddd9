"""Checks with real harnesses that a long call shows its progress, and that an abandoned one is not run.

    cargo build && python3 tests/e2e/long_call.py

Claude Code and pi run in tmux while the model takes 40 seconds over a 40 KB file. Their screens must keep showing
more of it, and the file must be right. Then each harness gets a call that streams and dies before its last brace.
It needs tmux. The other needs and the isolation are those of harnesses.py.
"""

import json
import random
import re
import shlex
import subprocess
import sys
import time

from harnesses import HARNESSES, INSTALLED, MODEL, PROMPT, QUIET, Workspace, isolate, workspace
from support import CORRIGO, Json, Turn, provider

WRITING_SECONDS = 40
WORDS = [
    "alpha",
    "bravo",
    "charlie",
    "delta",
    "echo",
    "foxtrot",
    "golf",
    "hotel",
    "india",
    "juliett",
    "kilo",
    "lima",
    "mike",
    "november",
    "oscar",
    "papa",
]
# What each screen shows of a call that is being written: Claude Code counts tokens, and pi counts lines.
PROGRESS = {"claude": r"([\d.]+k?) tokens", "pi": r"(\d+) more lines"}
ARGUMENTS = {"claude": ["--model", MODEL, "--allowedTools=Write", PROMPT], "pi": ["--model", MODEL, PROMPT]}


def long_text() -> str:
    words = random.Random(0)
    return "".join(f"{' '.join(words.choices(WORDS, k=10))}\n" for _ in range(640))


def skip_welcome(space: Workspace) -> None:
    trusted = {str(space.work.resolve()): {"hasTrustDialogAccepted": True}}
    space.put(".claude.json", json.dumps({"hasCompletedOnboarding": True, "projects": trusted}))


def shows_progress(name: str) -> bool:
    text = long_text()
    with workspace() as space:

        def model(request: Json) -> Turn:
            tools = [tool["function"] for tool in request.get("tools", [])]
            write = next((tool for tool in tools if tool["name"].lower() == "write"), None)
            if write is None or any(message["role"] == "tool" for message in request["messages"]):
                return Turn(content="Done.")
            path_key = next(key for key in write["parameters"]["properties"] if "path" in key)
            arguments = json.dumps({path_key: str(space.work.resolve() / "out.txt"), "content": text})
            return Turn(content="Writing it.", calls=((write["name"], arguments),), writing=WRITING_SECONDS)

        skip_welcome(space)
        tmux = ["tmux", "-S", str(space.home / "tmux")]
        env = QUIET | {"HOME": str(space.home), "PATH": f"{INSTALLED}/node_modules/.bin:/usr/bin:/bin"}
        shown: list[str] = []
        screen = ""
        with provider(model) as url:
            command = [CORRIGO, "run", "--upstream", url, "--upstream-api", "chat", "--", name, *ARGUMENTS[name]]
            start = [*tmux, "new-session", "-d", "-x120", "-y50", shlex.join(command)]
            subprocess.run(start, cwd=space.work, env=env | {"LANG": "C.UTF-8"}, check=True)
            deadline = time.monotonic() + 4 * WRITING_SECONDS
            while space.written() != text and time.monotonic() < deadline:
                screen = subprocess.check_output([*tmux, "capture-pane", "-p"], text=True)
                shown += [count for count in re.findall(PROGRESS[name], screen)[-1:] if count not in shown]
                time.sleep(2)
            subprocess.run([*tmux, "kill-server"], check=False)
        is_right = space.written() == text and len(shown) >= 8
    print(f"{name:9} progress  {'right' if is_right else 'WRONG'}: {' '.join(shown)}{'' if is_right else screen}")
    return is_right


def leaves_an_abandoned_call(name: str) -> bool:
    harness = HARNESSES[name]
    arguments = json.dumps({harness.command_key: f"echo {' '.join(WORDS)} > out.txt"})
    turns = [Turn(calls=((harness.tool, arguments.removesuffix("}")),), dies=True)]

    def model(request: Json) -> Turn:
        tools = [tool["function"]["name"] for tool in request.get("tools", [])]
        return turns.pop() if turns and harness.tool in tools else Turn(content="Done.")

    with workspace() as space, provider(model) as url:
        command = [CORRIGO, "run", "--upstream", url, "--upstream-api", "chat", "--call-hold", "0s"]
        status, printed = space.run([*command, "--", name, *harness.arguments])
        is_right = not turns and space.written() is None
    print(f"{name:9} abandoned {'right' if is_right else 'WRONG'}: exit {status}{'' if is_right else printed}")
    return is_right


def main() -> int:
    isolate()
    verdicts = [*map(shows_progress, PROGRESS), *map(leaves_an_abandoned_call, HARNESSES)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
