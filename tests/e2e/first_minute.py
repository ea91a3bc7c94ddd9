"""`corrigo run` as a new user types it, with real harnesses.

    OLLAMA=ollama OLLAMA_MODELS=DIR python3 tests/e2e/first_minute.py ollama MODEL
    python3 tests/e2e/first_minute.py overflow

ollama     Claude Code reaches a real Ollama that corrigo has to find. MODEL is one of DIR's, and takes tools.
overflow   `codex exec` finishes a task that is longer than the window of a scripted server.

It needs Linux and npm. Like harnesses.py, it runs in a network namespace that has only loopback, so
the search for a server sees only what this script has started. The exit status is 0 if the check holds.
"""

import json
import os
import sys

from harnesses import isolate, workspace
from support import CORRIGO, Json, Turn, provider, running

WINDOW = 32_000
STEPS = 12


def ollama(model: str) -> bool:
    """Ollama's window is 4,096 tokens here, so corrigo must also say that this is too small."""
    # A short prompt of its own keeps the run to seconds on a CPU.
    claude = ["claude", "--model", model, "-p", "Say hello.", "--system-prompt", "Be brief.", "--tools", "Glob"]
    with workspace() as space:
        env = {"HOME": str(space.home), "OLLAMA_MODELS": os.environ["OLLAMA_MODELS"]}
        env |= {"OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "4096"}
        with running([os.environ.get("OLLAMA", "ollama"), "serve"], "http://127.0.0.1:11434", env):
            status, printed = space.run([CORRIGO, "run", "--", *claude], 300)
    print(printed)
    return status == 0 and all(words in printed for words in ("found Ollama", "4096 tokens", "OLLAMA_CONTEXT_LENGTH"))


def overflow() -> bool:
    """The model runs a command with a long output at each step. The server refuses what passes its window."""
    steps = refusals = 0

    def model(request: Json) -> Turn:
        nonlocal steps, refusals
        # Digits take more tokens than Codex estimates, as they do with real tokenizers.
        text = json.dumps(request)
        tokens = (len(text) + sum(map(str.isdigit, text))) // 4
        if tokens > WINDOW:
            refusals += 1
            message = f"This model's maximum context length is {WINDOW} tokens. However, you requested {tokens} tokens."
            return Turn(status=400, content=message)
        if "CHECKPOINT COMPACTION" in str(request["messages"][-1]):
            return Turn(content="The task goes on.", prompt_tokens=tokens)
        if steps == STEPS:
            return Turn(content="All steps are done.", prompt_tokens=tokens)
        steps += 1
        command = f"seq {steps}00000 {steps}99999 | head -c 39000"
        return Turn(calls=(("exec_command", json.dumps({"cmd": command})),), prompt_tokens=tokens)

    listed = {"id": "scripted", "max_model_len": WINDOW}
    with workspace() as space, provider(model, [listed]) as url:
        port = url.removesuffix("/v1").rsplit(":", 1)[1]
        codex = ["codex", "exec", "--sandbox", "workspace-write", "Do every step."]
        status, printed = space.run([CORRIGO, "run", "--local-ports", port, "--", *codex])
    print(f"{steps} of {STEPS} steps, {refusals} requests over the window")
    is_done = status == 0 and "All steps are done." in printed
    if not is_done:
        print(printed[-1000:])
    return is_done


def main() -> int:
    isolate()
    match sys.argv[1:]:
        case ["ollama", model]:
            return 0 if ollama(model) else 1
        case ["overflow"]:
            return 0 if overflow() else 1
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
