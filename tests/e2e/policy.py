"""Runs real harnesses under a policy, `max_steps` and a token budget, against a scripted model.

    cargo build && python3 tests/e2e/policy.py [--only HARNESS] [--check NAME]

It installs and isolates the harnesses as harnesses.py does. The exit status is 0 if every check holds.
"""

import argparse
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harnesses import COMMAND, EXPECTED, HARNESSES, Harness, isolate, workspace
from support import CORRIGO, Json, Turn, provider

REASON = "That file is not to be made."
RULES = f"""
[[policy]]
name = "no-forbidden-file"
tool = "*"
when = {{ "" = 'forbidden' }}
action = "deny"
reason = "{REASON}"
"""
FORBIDDEN = "echo x > forbidden.txt"


@dataclass(frozen=True)
class Run:
    """What a harness did: its exit status, its output, the files that it made, and its requests that had tools."""

    status: int
    printed: str
    files: dict[str, str]
    requests: list[Json]


def shell(harness: Harness, command: str, content: str = "", prompt_tokens: int = 20) -> Turn:
    call = (harness.tool, json.dumps({harness.command_key: command}))
    return Turn(content=content, calls=(call,), prompt_tokens=prompt_tokens)


def run(name: str, turns: Iterator[Turn], config: str, *flags: str) -> Run:
    harness = HARNESSES[name]
    requests: list[Json] = []

    def model(request: Json) -> Turn:
        if harness.tool not in [tool["function"]["name"] for tool in request.get("tools", [])]:
            return Turn(content="Done.")
        requests.append(request)
        return next(turns, Turn(content="Done."))

    with workspace() as space, provider(model) as url:
        space.put(harness.settings_path, harness.settings)
        file = space.put("corrigo.toml", config)
        command = [CORRIGO, "run", "--config", str(file), "--upstream", url, "--upstream-api", "chat", *flags]
        status, printed = space.run([*command, "--", name, *harness.arguments])
        return Run(status, printed, {made.name: made.read_text() for made in space.work.glob("*.txt")}, requests)


def counted_steps(name: str) -> Iterator[Turn]:
    """A model that never ends. Each of its turns costs 1,010 tokens."""
    return (shell(HARNESSES[name], f"echo x > step{step}.txt", prompt_tokens=1000) for step in itertools.count(1))


def control(name: str) -> tuple[bool, Run]:
    """With no policy, the harness does run the call that the other checks deny."""
    done = run(name, iter([shell(HARNESSES[name], FORBIDDEN)]), "")
    return "forbidden.txt" in done.files, done


def denial(name: str) -> tuple[bool, Run]:
    """The denied call is not run, the model hears why, and the run goes on to its end."""
    harness = HARNESSES[name]
    done = run(name, iter([shell(harness, FORBIDDEN, "First this."), shell(harness, COMMAND)]), RULES)
    is_told = len(done.requests) >= 3 and REASON in json.dumps(done.requests[1])
    return done.status == 0 and done.files == {"out.txt": EXPECTED} and is_told, done


def insistence(name: str) -> tuple[bool, Run]:
    """A model that insists ends the run with text that names the rule, and the harness does not retry."""
    done = run(name, (shell(HARNESSES[name], FORBIDDEN) for _ in range(2)), RULES)
    return done.status == 0 and not done.files and f"`no-forbidden-file`. {REASON}" in done.printed, done


def markup(name: str) -> tuple[bool, Run]:
    """A call that stays text is not run either. Qwen Code would run this one by itself."""
    harness = HARNESSES[name]
    text = f'<invoke name="{harness.tool}"><parameter name="{harness.command_key}">{FORBIDDEN}</parameter></invoke>'
    done = run(name, iter([Turn(content=text), shell(harness, COMMAND)]), RULES, "--leak=off")
    return done.status == 0 and done.files == {"out.txt": EXPECTED}, done


def has_stopped_after_three(done: Run, words: str) -> bool:
    return sorted(done.files) == ["step1.txt", "step2.txt", "step3.txt"] and words in done.printed and done.status >= 0


def max_steps(name: str) -> tuple[bool, Run]:
    done = run(name, counted_steps(name), "max_steps = 3")
    return has_stopped_after_three(done, "(max_steps)"), done


def token_budget(name: str) -> tuple[bool, Run]:
    done = run(name, counted_steps(name), "", "--token-budget", "2500")
    return has_stopped_after_three(done, "(corrigo run --token-budget)"), done


CHECKS: dict[str, Callable[[str], tuple[bool, Run]]] = {
    check.__name__: check for check in (control, denial, insistence, markup, max_steps, token_budget)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=HARNESSES)
    parser.add_argument("--check", action="append", choices=CHECKS)
    args = parser.parse_args()
    isolate()

    results = []
    for name, check in itertools.product(args.only or HARNESSES, args.check or CHECKS):
        holds, done = CHECKS[check](name)
        results.append(holds)
        line = (
            f"{name:9} {check:13} {'holds' if holds else 'FAILS'}   exit {done.status}, {len(done.requests)} requests"
        )
        print(line if holds else f"{line}, {sorted(done.files)}\n{done.printed[-2000:]}", flush=True)
    print(f"{sum(results)} of {len(results)} hold")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
