"""The live benchmark: generated tasks with exact answers, put to a running server directly and through corrigo.

    python3 tests/e2e/live.py http://127.0.0.1:11434 MODEL
    python3 tests/e2e/live.py http://127.0.0.1:8080 MODEL -- --unbend

What follows `--` goes to `corrigo serve`. docs/accuracy.md has the method and the figures.
"""

import argparse
import json
import random
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path

from support import Json, corrigo, post


def tool(name: str, description: str, **parameters: str) -> Json:
    properties = {key: {"type": kind} for key, kind in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TOOLS = [
    tool("read_file", "Read the first lines of a file.", path="string", lines="integer"),
    tool("write_file", "Write text to a file.", path="string", content="string"),
    tool("grep", "Search the files for a regular expression.", pattern="string"),
    tool("bash", "Run a shell command.", command="string"),
]
WORDS = ["order", "cache", "token", "report", "invoice", "socket", "widget", "ledger", "sensor", "ticket"]
QUESTIONS = [
    "What is the capital of Portugal?",
    "Good morning!",
    "How many legs does a spider have?",
    "Give me one tip for sleeping well.",
    "What does the word 'frugal' mean?",
    "Write one line of verse about snow.",
    "What is 12 times 4?",
    "Thanks, that is all for today.",
    "Translate 'thank you' into German.",
    "In one sentence, what is a compiler?",
]


@dataclass(frozen=True)
class Task:
    """`calls` are the names and arguments of the right answer's calls."""

    kind: str
    prompt: str
    calls: list[tuple[str, object]]


def grep(kind: str, pattern: str) -> Task:
    return Task(kind, f"Search the files for this regular expression: {pattern}", [("grep", {"pattern": pattern})])


def bash(kind: str, command: str) -> Task:
    return Task(kind, f"Run this shell command: {command}", [("bash", {"command": command})])


def write(kind: str, path: str, content: str) -> Task:
    prompt = f"Write exactly this text to the file {path}: {content}"
    return Task(kind, prompt, [("write_file", {"path": path, "content": content})])


def read(kind: str, path: str, lines: int) -> Task:
    prompt = f"Read the first {lines} lines of the file {path}"
    return Task(kind, prompt, [("read_file", {"path": path, "lines": lines})])


# Each form makes a task of two words and a number.
Form = Callable[[str, str, int], Task]
PLAIN: list[Form] = [
    lambda a, b, n: read("plain", f"src/{a}/{b}.py", n),
    lambda a, b, n: bash("plain", f"tail -n {n} {a}.log"),
    lambda a, b, n: write("plain", f"{a}.txt", f"{b} number {n}"),
    lambda a, b, n: grep("plain", f"{a}_{b}"),
]
HARD: list[Form] = [
    lambda a, b, n: grep("backslashes", rf"{a}-\d+"),
    lambda a, b, n: bash("quotes", f'git commit -m "Fix the {a} {b}"'),
    lambda a, b, n: grep("backslashes", rf"{a}\s*=\s*{n}"),
    lambda a, b, n: write("quotes", f"{a}.py", f'print("{b}", {n})'),
    lambda a, b, n: read("backslashes", rf"C:\Users\{a}\{b}.ini", n),
    lambda a, b, n: grep("backslashes", rf"{a}\.{b}\("),
    lambda a, b, n: bash("backslashes", rf"grep -E '{a}\w+' {b}.log"),
    lambda a, b, n: write("quotes", f"{a}.json", f'{{"{b}": {n}}}'),
]


def tasks(seed: int, plain: int, hard: int, questions: int) -> list[Task]:
    chance = random.Random(seed)
    made = []
    for forms, count in ((PLAIN, plain), (HARD, hard)):
        for index in range(count):
            first, second = chance.sample(WORDS, 2)
            made.append(forms[index % len(forms)](first, second, chance.randrange(2, 100)))
    made += [Task("question", question, []) for question in chance.sample(QUESTIONS, questions)]
    chance.shuffle(made)
    return made


@dataclass(frozen=True)
class Outcome:
    is_right: bool
    has_call: bool
    shown: str


def content_and_calls(body: str) -> tuple[str, list[tuple[str, object]]]:
    """What an answer holds, whether it is streamed or whole."""
    if body.startswith("{"):
        parts = [json.loads(body)["choices"][0]["message"]]
    else:
        chunks = [json.loads(line.removeprefix("data: ")) for line in body.splitlines() if line.startswith("data: {")]
        parts = [choice["delta"] for chunk in chunks for choice in chunk.get("choices", [])]
    calls: list[list[str]] = []
    for function in (call["function"] for part in parts for call in part.get("tool_calls") or []):
        if function.get("name"):
            calls.append([function["name"], ""])
        calls[-1][1] += function.get("arguments", "")
    return "".join(part.get("content") or "" for part in parts), [(name, parsed(text)) for name, text in calls]


def attempt(origin: str, fields: Json, task: Task) -> Outcome:
    """A task is right if it gets exactly its calls. A question must also get some words."""
    request = {"messages": [{"role": "user", "content": task.prompt}], "tools": TOOLS}
    status, body = post(f"{origin}/v1/chat/completions", request | fields)
    if status != 200:
        return Outcome(False, False, f"{status} {body[:100]}")
    content, calls = content_and_calls(body)
    return Outcome(calls == task.calls and bool(calls or content), bool(calls), repr(calls or content))


def parsed(arguments: str) -> object:
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def report(results: list[tuple[Task, Outcome, Outcome]]) -> None:
    print("\n| tasks | total | right directly | right through corrigo | lost |\n| --- | --- | --- | --- | --- |")
    for kind in ("plain", "quotes", "backslashes", "question"):
        pairs = [(direct.is_right, proxied.is_right) for task, direct, proxied in results if task.kind == kind]
        right_directly, right_proxied = sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)
        print(f"| {kind} | {len(pairs)} | {right_directly} | {right_proxied} | {pairs.count((True, False))} |")
    for column, way in enumerate(("directly", "through corrigo")):
        outcomes = [(task, pair[column]) for task, *pair in results]
        needless = sum(outcome.has_call for task, outcome in outcomes if not task.calls)
        wrong = sum(outcome.has_call and not outcome.is_right for task, outcome in outcomes if task.calls)
        print(f"{way}: {wrong} wrong calls, {needless} needless calls")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("server", help="the server's origin, with no path")
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*", help="flags of `corrigo serve`")
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--direct", type=Path, help="a file that keeps this server's direct answers for later runs")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plain", type=int, default=16, help="how many calls with plain values")
    parser.add_argument("--hard", type=int, default=48, help="how many calls with quotes or backslashes")
    parser.add_argument("--questions", type=int, default=len(QUESTIONS), choices=range(len(QUESTIONS) + 1))
    args = parser.parse_intermixed_args()

    fields = {"model": args.model, "stream": args.stream, "temperature": 0, "seed": 1, "max_tokens": 64}
    kept = json.loads(args.direct.read_text()) if args.direct and args.direct.exists() else {}
    results = []
    with corrigo(args.server, *args.flags) as proxy:
        for task in tasks(args.seed, args.plain, args.hard, args.questions):
            key = json.dumps([fields, task.prompt])
            kept[key] = kept.get(key) or astuple(attempt(args.server, fields, task))
            if args.direct:
                args.direct.write_text(json.dumps(kept))
            direct, proxied = Outcome(*kept[key]), attempt(proxy.origin, fields, task)
            results.append((task, direct, proxied))
            print(task.prompt)
            for way, outcome in (("direct ", direct), ("corrigo", proxied)):
                print(f"    {way} {'right' if outcome.is_right else f'WRONG {outcome.shown}'}", flush=True)
    report(results)


if __name__ == "__main__":
    main()
