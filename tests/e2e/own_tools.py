"""corrigo's own tools and the shake, with real harnesses and a real server. docs/own-tools.md has the figures.

scripts/python tests/e2e/own_tools.py harnesses        Claude Code, Codex and OpenCode never see an own tool
scripts/python tests/e2e/own_tools.py roster URL       23 tools against 5 kept
scripts/python tests/e2e/own_tools.py read-back URL    facts in the part of a result that the budget cut
scripts/python tests/e2e/own_tools.py shake URL        a session of twice the window, on the openai SDK

URL is that of a llama-server with one slot. `shake` takes the window from it.
"""

import argparse
import json
import random
import re
import sys
import time
import urllib.request
from collections.abc import Callable
from typing import Any

import openai
from harnesses import HARNESSES, Harness, isolate, workspace
from live import WORDS, tool
from support import CORRIGO, Json, Turn, corrigo, provider

OWN_NAMES = re.compile(r"\b(read_result|report_problem|describe_tool|use_tool)\b")

# Each tool with its parameters, a request for it, and the right arguments. The first five are kept.
ROSTER: list[tuple[str, str, str, Json]] = [
    ("bash", "Run a shell command.", "Run the command: make test", {"command": "make test"}),
    ("read_file", "Read a file.", "Read the file src/main.rs.", {"path": "src/main.rs"}),
    ("write_file", "Write text to a file.", "Write hello to a.txt.", {"path": "a.txt", "content": "hello"}),
    ("grep", "Search the files for a pattern.", "Search the files for TODO.", {"pattern": "TODO"}),
    ("list_dir", "List the files in a folder.", "List the folder docs.", {"path": "docs"}),
    ("get_weather", "Get the weather in a city.", "What is the weather in Oslo?", {"city": "Oslo"}),
    ("web_search", "Search the web.", "Search the web for tide tables", {"query": "tide tables"}),
    ("fetch_url", "Download a web page.", "Download http://example.com/a", {"url": "http://example.com/a"}),
    ("git_commit", "Commit the staged changes.", 'Commit with the message "Fix it".', {"message": "Fix it"}),
    ("git_checkout", "Switch to a branch.", "Switch to the branch main.", {"branch": "main"}),
    ("create_issue", "Open an issue in the tracker.", 'Open an issue titled "Crash".', {"title": "Crash"}),
    ("close_issue", "Close an issue in the tracker.", "Close issue 42.", {"number": 42}),
    ("run_sql", "Run a query on the database.", "Run the query: SELECT 1", {"query": "SELECT 1"}),
    ("set_timer", "Start a timer.", "Start a timer for 15 minutes.", {"minutes": 15}),
    ("get_stock_price", "Get the price of a share.", "What does a share of ACME cost?", {"symbol": "ACME"}),
    ("restart_service", "Restart a system service.", "Restart the service nginx.", {"service": "nginx"}),
    ("install_package", "Install a package.", "Install the package jq.", {"package": "jq"}),
    ("kill_process", "End a process.", "End the process 4711.", {"pid": 4711}),
    ("delete_file", "Delete a file.", "Delete the file old.log.", {"path": "old.log"}),
    ("resize_image", "Resize an image.", "Resize a.png to a width of 640.", {"path": "a.png", "width": 640}),
    ("lookup_order", "Look up a customer's order.", "Look up order 1234.", {"order_id": 1234}),
    ("scale_deployment", "Set the number of replicas.", "Scale to 3 replicas.", {"replicas": 3}),
    ("define_word", "Look up a word in the dictionary.", "Define the word frugal.", {"word": "frugal"}),
]
KEPT = 5


def scripted(harness: Harness) -> Callable[[Json], Turn]:
    """A model that uses all four own tools, and can write the right file only with what they gave it."""

    def shell(command: str) -> tuple[str, str]:
        return "use_tool", json.dumps({"name": harness.tool, "arguments": {harness.command_key: command}})

    def answer(request: Json) -> Turn:
        history = json.dumps(request["messages"])
        notice = re.search(r'read_result with \{\\"call_id\\": \\"([^\\]+)', history)
        found = re.search(r"\d+: (secret-\d+)", history)
        if f"- {harness.tool}: " not in json.dumps(request.get("tools")) or "> out.txt" in history:
            return Turn(content="Done.")
        if found:
            report = "report_problem", json.dumps({"tool": harness.tool, "problem": "Its output is long."})
            return Turn(calls=(report, shell(f"echo {found[1]} > out.txt")))
        if notice:
            read = "read_result", json.dumps({"call_id": notice[1], "find": "secret-"})
            return Turn(content="I need the middle.", calls=(read,))
        if '"describe_tool"' in history:
            return Turn(calls=(shell("seq 1 400; echo secret-$((6 * 7)); seq 1 400"),))
        return Turn(calls=(("describe_tool", json.dumps({"name": harness.tool})),))

    return answer


def harnesses() -> bool:
    isolate()
    all_right = True
    for name, api in [("claude", "chat"), ("claude", "messages"), ("codex", "chat"), ("opencode", "chat")]:
        with workspace() as space, provider(scripted(HARNESSES[name])) as url:
            journal = ["--journal", str(space.work.parent / "journal.db")]
            flags = ["--read-back", "--feedback", "--tools-keep=read", "--tool-result-budget=1000", "--capture"]
            command = [CORRIGO, "run", "--upstream", url, "--upstream-api", api, *journal, *flags]
            _, printed = space.run([*command, "--", name, *HARNESSES[name].arguments], seconds=300)
            records = [json.loads(line) for line in space.run([CORRIGO, "log", "--json", *journal])[1].splitlines()]
            called = {call["name"] for record in records for call in record.get("own_calls", [])}
            # All that the harness sent and received, as the proxy captured it.
            shown = [
                json.loads(space.run([CORRIGO, "show", record["id"], "--json", *journal])[1]) for record in records
            ]
            traffic = "".join(turn["capture"]["request"] + turn["capture"]["reply"] for turn in shown)
            seen = set(OWN_NAMES.findall(traffic + printed))
            is_right = space.written() == "secret-42\n" and len(called) == 4 and not seen
            print(f"{name:9} from {api:9} wrote {space.written()!r}, own tools called {len(called)}, seen {len(seen)}")
            print("" if is_right else printed[-2000:], end="", flush=True)
            all_right &= is_right
    return all_right


def ask(origin: str, messages: list[Any], tools: list[Any]) -> Any:
    client = openai.OpenAI(base_url=f"{origin}/v1", api_key="made-up", max_retries=0)
    return client.chat.completions.create(model="m", messages=messages, tools=tools, temperature=0, max_tokens=64)


def calls_of(reply: Any) -> list[tuple[str, object]]:
    def parsed(arguments: str) -> object:
        try:
            return json.loads(arguments)
        except ValueError:
            return arguments

    return [(call.function.name, parsed(call.function.arguments)) for call in reply.choices[0].message.tool_calls or []]


def roster(server: str) -> bool:
    kinds = {str: "string", int: "integer"}
    tools = [
        tool(name, about, **{key: kinds[type(value)] for key, value in right.items()})
        for name, about, _, right in ROSTER
    ]
    keep = "--tools-keep=" + ",".join(name for name, *_ in ROSTER[:KEPT])
    for label, flags in [("23 tools", []), ("5 kept", [keep])]:
        with corrigo(server, *flags) as proxy:
            # Another prompt takes the server's one slot, so the first request finds no cache.
            ask(server, [{"role": "system", "content": "Say hi."}, {"role": "user", "content": "Hi."}], [])
            right, seconds, tokens = [], [], []
            for name, _, prompt, arguments in ROSTER:
                started = time.monotonic()
                reply = ask(proxy.origin, [{"role": "user", "content": prompt}], tools)
                seconds.append(time.monotonic() - started)
                tokens.append(reply.usage.prompt_tokens)
                right.append(calls_of(reply) == [(name, arguments)])
                print(
                    "" if right[-1] else f"  {name}: {calls_of(reply) or reply.choices[0].message.content!r}\n", end=""
                )
            print(
                f"{label}: {tokens[0]} prompt tokens, first request {seconds[0]:.1f} s, "
                f"the other 22 {sum(seconds[1:]):.1f} s, "
                f"right {sum(right[:KEPT])} of {KEPT} and {sum(right[KEPT:])} of {len(ROSTER) - KEPT}",
                flush=True,
            )
    return True


def log_text(draw: random.Random, lines: int) -> list[str]:
    return [f"The {draw.choice(WORDS)} of the {draw.choice(WORDS)} service was checked." for _ in range(lines)]


def past_call(number: int, path: str, result: str) -> list[Json]:
    function = {"name": "read_file", "arguments": json.dumps({"path": path})}
    return [
        {"role": "assistant", "tool_calls": [{"id": f"call_{number}", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": f"call_{number}", "content": result},
    ]


READ_FILE = [tool("read_file", "Read a file.", path="string")]


def read_back(server: str) -> bool:
    budget = "--tool-result-budget=600"
    for label, flags in [("whole", []), ("cut", [budget]), ("cut, with read_back", [budget, "--read-back"])]:
        draw, right = random.Random(1), 0
        with corrigo(server, *flags) as proxy:
            for word in WORDS[:8]:
                lines, code = log_text(draw, 24), str(draw.randrange(1000, 9999))
                lines.insert(12, f"The {word} code is {code}.")
                question = {"role": "user", "content": f"What is the {word} code in notes.txt?"}
                reply = ask(proxy.origin, [question, *past_call(0, "notes.txt", "\n".join(lines))], READ_FILE)
                right += code in (reply.choices[0].message.content or "")
            reads = sum(bool(record.get("own_calls")) for record in proxy.records())
        print(f"{label}: right {right} of 8, read back in {reads}", flush=True)
    return True


def shake(server: str) -> bool:
    with urllib.request.urlopen(f"{server}/props") as response:
        window = json.load(response)["default_generation_settings"]["n_ctx"]

    def tokens_in(text: str) -> int:
        with urllib.request.urlopen(f"{server}/tokenize", json.dumps({"content": text}).encode()) as response:
            return len(json.load(response)["tokens"])

    def session(origin: str) -> bool:
        """Has the model read one file after another, until the results alone are twice the window."""
        draw, started = random.Random(1), time.monotonic()
        messages: list[Any] = []
        turns = right = read = 0
        while read < 2 * window:
            path = f"log{turns}.txt"
            messages.append({"role": "user", "content": f"Read the file {path}."})
            try:
                reply = ask(origin, messages, READ_FILE)
            except openai.BadRequestError as error:
                print(f"  died in turn {turns + 1}, after {read} tokens of results: {error.message[:160]}")
                return False
            right += calls_of(reply) == [("read_file", {"path": path})]
            # The history goes on with the right call, so that every run has the same length.
            result = "\n".join(log_text(draw, 32))
            messages += past_call(turns, path, result)
            turns, read = turns + 1, read + tokens_in(result)
        seconds = time.monotonic() - started
        print(f"  finished {turns} turns, {read} tokens of results in a window of {window}: ", end="")
        print(f"{right} right, {seconds:.0f} s")
        return True

    finished = []
    for mode in ["report", "shake"]:
        print(f"overflow = {mode}", flush=True)
        with corrigo(server, f"--overflow={mode}") as proxy:
            finished.append(session(proxy.origin))
            refused = sum(attempt["end"] == "rejected" for record in proxy.records() for attempt in record["attempts"])
            print(f"  requests that the server refused: {refused}")
    return finished == [False, True]


def main() -> int:
    with_server = {"roster": roster, "read-back": read_back, "shake": shake}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=["harnesses", *with_server])
    parser.add_argument("url", nargs="?")
    args = parser.parse_args()
    if args.check in with_server and not args.url:
        parser.error(f"{args.check} needs the URL of a llama-server")
    return 0 if (with_server[args.check](args.url) if args.check in with_server else harnesses()) else 1


if __name__ == "__main__":
    sys.exit(main())
