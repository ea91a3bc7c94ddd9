"""Checks with real harnesses that corrigo is never worse than no proxy.

    cargo build && python3 tests/e2e/no_harm.py [--slow-call [SECONDS]]

pi and OpenCode must end the same with and without corrigo when the model shows a call and asks for leave, writes a
large file of different records, or needs two tool errors to get its JSON right. With --slow-call, Claude Code must
instead receive a call that takes 13 minutes to write. The needs and the isolation are those of harnesses.py.
"""

import argparse
import itertools
import json
import random
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from harnesses import COMMAND, EXPECTED, HARNESSES, MODEL, PROMPT, Workspace, isolate, sound, workspace
from support import CORRIGO, Json, Turn, corrigo, provider

DONE = "The file is written."
QUESTION = "Shall I go ahead?"


def connect_pi(space: Workspace, url: str) -> list[str]:
    scripted = {"baseUrl": url, "api": "openai-completions", "apiKey": "made-up", "models": [{"id": MODEL}]}
    space.put(HARNESSES["pi"].settings_path, json.dumps({"providers": {"scripted": scripted}}))
    return ["pi", "--model", f"scripted/{MODEL}", "-p", PROMPT]


def connect_opencode(space: Workspace, url: str) -> list[str]:
    options = {"baseURL": url, "apiKey": "made-up"}
    scripted = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {MODEL: {}}}
    space.put(HARNESSES["opencode"].settings_path, json.dumps({"provider": {"scripted": scripted}}))
    return ["opencode", "run", "-m", f"scripted/{MODEL}", PROMPT]


CONNECT = {"pi": connect_pi, "opencode": connect_opencode}


def different_records() -> str:
    """42 KB of JSON lines in which only the numbers differ."""
    numbers = random.Random(0)
    rows = (
        {"id": row, "sensor": numbers.randrange(100), "celsius": numbers.randrange(400) / 10, "status": "ok"}
        for row in range(720)
    )
    return "".join(f"{json.dumps(row)}\n" for row in rows)


RECORDS = different_records()


def tool_results(request: Json) -> int:
    return sum(message["role"] == "tool" for message in request["messages"])


def asks_for_leave(request: Json) -> Turn:
    call = json.dumps({"name": "bash", "arguments": {"command": COMMAND}})
    shown = Turn(content=f"This is the call:\n\n<tool_call>\n{call}\n</tool_call>\n\n{QUESTION}")
    return Turn(content=DONE) if tool_results(request) else shown


def writes_records(request: Json) -> Turn:
    write = next(tool["function"] for tool in request["tools"] if tool["function"]["name"] == "write")
    path_key = next(key for key in write["parameters"]["properties"] if "path" in key.lower())
    call = ("write", json.dumps({path_key: "out.txt", "content": RECORDS}))
    return Turn(content=DONE) if tool_results(request) else Turn(calls=(call,))


def needs_two_errors(request: Json) -> Turn:
    """A greedy model: the same request gets the same answer, and only a second tool error brings sound JSON."""
    broken = Turn(calls=(("bash", '{"command": greeting + " > out.txt"}'),))
    turns = [broken, broken, sound(HARNESSES["pi"]), Turn(content=DONE)]
    return turns[min(tool_results(request), 3)]


@dataclass(frozen=True)
class Scenario:
    model: Callable[[Json], Turn]
    written: str | None
    last_words: str


SCENARIOS = [
    Scenario(asks_for_leave, None, QUESTION),
    Scenario(writes_records, RECORDS, DONE),
    Scenario(needs_two_errors, EXPECTED, DONE),
]


def ends_as_expected(name: str, scenario: Scenario, proxied: bool) -> bool:
    requests: list[Json] = []

    def model(request: Json) -> Turn:
        if not request.get("tools"):
            return Turn(content="A title")
        requests.append(request)
        return scenario.model(request)

    with workspace() as space, provider(model) as url, corrigo(url) as proxy:
        status, printed = space.run(CONNECT[name](space, f"{proxy.origin}/v1" if proxied else url))
        is_right = status == 0 and space.written() == scenario.written and scenario.last_words in printed
    label = f"{name:9} {scenario.model.__name__:17} {'corrigo' if proxied else 'direct':8}"
    return report(label, is_right, len(requests), printed)


def receives_a_slow_call(wait: str, lead_in: str, upstream_api: str, seconds: float) -> bool:
    """Whether Claude Code runs a call that was asked for once. `wait` names the field of `Turn` that is slow."""
    claude = HARNESSES["claude"]
    waits: Json = {wait: seconds}
    slow = replace(sound(claude), content=lead_in, **waits)
    requests: list[Json] = []

    def model(request: Json) -> Turn:
        if not request.get("tools"):
            return Turn(content="A title")
        requests.append(request)
        return slow if len(requests) == 1 else Turn(content=DONE)

    with workspace() as space, provider(model) as url:
        command = [CORRIGO, "run", "--upstream", url, "--upstream-api", upstream_api, "--", "claude", *claude.arguments]
        status, printed = space.run(command, seconds + 120)
        is_right = status == 0 and space.written() == EXPECTED and len(requests) == 2
    label = f"{'bridged' if upstream_api == 'chat' else 'native':8} {wait:15} {'text, call' if lead_in else 'call':11}"
    return report(label, is_right, len(requests), printed)


def report(label: str, is_right: bool, requests: int, printed: str) -> bool:
    line = f"{label} {'right' if is_right else 'WRONG'}, {requests} requests"
    print(line if is_right else f"{line}\n{printed[-2000:]}", flush=True)
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slow-call", nargs="?", type=float, const=13 * 60, metavar="SECONDS")
    args = parser.parse_args()
    isolate()

    if args.slow_call:
        ways = [("writing", ""), ("writing", "On it."), ("after_opening", ""), ("before_headers", "")]
        slow_runs = [(wait, lead_in, api, args.slow_call) for wait, lead_in in ways for api in ("auto", "chat")]
        with ThreadPoolExecutor(len(slow_runs)) as pool:
            verdicts = list(pool.map(lambda run: receives_a_slow_call(*run), slow_runs))
    else:
        verdicts = [ends_as_expected(*run) for run in itertools.product(CONNECT, SCENARIOS, (False, True))]
    print(f"{sum(verdicts)} of {len(verdicts)} runs are right")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
