"""Checks that SDKs and real harnesses do not send a turn again after an operator has cancelled it.

    cargo build && scripts/python tests/e2e/cancel.py

Each client is cancelled before the provider has answered, before its first word, and in mid-stream. The needs and the
isolation are those of harnesses.py.
"""

import contextlib
import json
import sys
import threading
import time
import urllib.request
from collections.abc import Callable

import anthropic
import openai
from harnesses import HARNESSES, isolate, workspace
from support import CORRIGO, Json, Turn, free_port, provider, running
from test_sdks import ask_chat, ask_messages, ask_responses

TOKEN = "made-up-token"
MOMENTS = {
    "unanswered": Turn(content="Late.", before_headers=20),
    "silent": Turn(content="Late.", after_opening=20),
    "mid-stream": Turn(content="Let me see. ", pause=20),
}
SDKS = {"openai chat": ask_chat, "openai responses": ask_responses, "anthropic": ask_messages}


def cancel_all(admin: str) -> None:
    def call(path: str, method: str) -> list[Json]:
        headers = {"authorization": f"Bearer {TOKEN}"}
        with urllib.request.urlopen(
            urllib.request.Request(f"http://{admin}/api/{path}", None, headers, method=method)
        ) as answer:
            return list(json.load(answer))

    time.sleep(1)
    with contextlib.suppress(OSError):
        for flight in call("flights", "GET"):
            call(f"flights/{flight['id']}/cancel", "POST")


def requests_of(client: Callable[[list[str]], object], tool: str, turn: Turn) -> int:
    """How many turns with `tool` the `client` asks for, if the first is cancelled. It is given corrigo's flags."""
    admin, asked = f"127.0.0.1:{free_port()}", []

    def model(request: Json) -> Turn:
        if tool in [declared["function"]["name"] for declared in request.get("tools", [])]:
            asked.append(request)
            if len(asked) == 1:
                threading.Thread(target=cancel_all, args=[admin]).start()
                return turn
        return Turn(content="Done.")

    with provider(model) as url:
        client(["--upstream", url, "--upstream-api", "chat", "--admin", admin, "--journal", "off"])
    return len(asked)


def sdk(name: str, stream: bool) -> Callable[[list[str]], None]:
    def client(flags: list[str]) -> None:
        listen, admin = f"127.0.0.1:{free_port()}", flags[flags.index("--admin") + 1]
        command, env = [CORRIGO, "serve", "--listen", listen, *flags], {"CORRIGO_ADMIN_TOKEN": TOKEN}
        with running(command, f"http://{admin}/ready", env), contextlib.suppress(openai.APIError, anthropic.APIError):
            SDKS[name](f"http://{listen}", stream, 2)

    return client


def harness(name: str) -> Callable[[list[str]], None]:
    def client(flags: list[str]) -> None:
        command = ["env", f"CORRIGO_ADMIN_TOKEN={TOKEN}", CORRIGO, "run", *flags]
        with workspace() as space:
            space.run([*command, "--", name, *HARNESSES[name].arguments], seconds=240)

    return client


def main() -> int:
    isolate()
    counts = []
    for moment, turn in MOMENTS.items():
        clients = {name: (sdk(name, stream=moment != "unanswered"), "bash") for name in SDKS}
        clients |= {name: (harness(name), HARNESSES[name].tool) for name in HARNESSES}
        for name, (client, tool) in clients.items():
            counts.append(requests_of(client, tool, turn))
            print(f"{name:17} {moment:11} {'right' if counts[-1] == 1 else 'WRONG'}: {counts[-1]} asked", flush=True)
    return 0 if set(counts) == {1} else 1


if __name__ == "__main__":
    sys.exit(main())
