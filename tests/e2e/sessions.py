"""Real harnesses on real local servers that reject their requests.

    python3 tests/e2e/sessions.py claude OLLAMA MODELS_FOLDER MODEL
    python3 tests/e2e/sessions.py codex LLAMA_SERVER MODEL.gguf

claude   Claude Code gets an answer from Ollama's Chat Completions. MODEL takes tools and does not think.
codex    Codex resumes a session whose last call was cut, on llama-server. A scripted model writes that call.

Each runs first with `--request=off`, which must fail. It needs Linux and npm, and runs in a network namespace as
harnesses.py does. A CPU takes minutes to read a harness's prompt. The exit status is 0 if the check holds.
"""

import json
import subprocess
import sys

from harnesses import Workspace, isolate, workspace
from support import CORRIGO, Json, Turn, provider, running

PROMPT = "Say hello."
SECONDS = 1200


def needs_mend(space: Workspace, flags: list[str], harness: list[str], rule: str) -> bool:
    """Whether the harness fails with no mends, and succeeds with them, one of which is `rule`."""
    statuses = []
    for mode in ("off", "on"):
        status, printed = space.run([CORRIGO, "run", *flags, f"--request={mode}", "--", *harness], SECONDS)
        print(f"--request={mode}: exit status {status}\n{printed[-1500:]}", flush=True)
        statuses.append(status)
    journal = subprocess.check_output([CORRIGO, "log", "--json"], env={"HOME": str(space.home)}, text=True)
    rules = {repair["rule"] for line in journal.splitlines() for repair in json.loads(line)["repairs"]}
    print(f"rules: {sorted(rules)}")
    return statuses[0] != 0 and statuses[1] == 0 and rule in rules


def claude(ollama: str, models: str, model: str) -> bool:
    origin = "http://127.0.0.1:11434"
    with workspace() as space:
        env = {"HOME": str(space.home), "OLLAMA_MODELS": models, "OLLAMA_NO_CLOUD": "1"}
        with running([ollama, "serve"], origin, env | {"OLLAMA_CONTEXT_LENGTH": "32768"}) as server:
            flags = ["--upstream", f"{origin}/v1", "--upstream-api", "chat"]
            holds = needs_mend(space, flags, ["claude", "--model", model, "-p", PROMPT], "hint")
            # If it were killed, Ollama would leave the model's process running.
            server.terminate()
            server.wait()
            return holds


def cuts_a_call(request: Json) -> Turn:
    """A model that reaches its token limit inside a call, on a server that does not say so and then goes away."""
    if any(message["role"] == "tool" for message in request["messages"]):
        return Turn(status=400, content="The server is shutting down.")
    return Turn(calls=(("exec_command", '{"cmd": "mkdir -p out/re'),))


def codex(llama_server: str, model: str) -> bool:
    origin = "http://127.0.0.1:8080"
    server = [llama_server, "--model", model, "--jinja", "--ctx-size", "32768", "--parallel", "1", "--threads", "1"]
    codex_exec = ["codex", "exec", "-m", "local"]
    with workspace() as space, running([*server, "--n-predict", "100"], f"{origin}/health"):
        with provider(cuts_a_call) as url:
            flags = ["--upstream", url, "--upstream-api", "chat", "--json=off", "--attempts=1"]
            space.run([CORRIGO, "run", *flags, "--", *codex_exec, "Make a folder for reports."])
        resume = [*codex_exec, "resume", "--last", f"Leave that. {PROMPT}"]
        return needs_mend(space, ["--upstream", f"{origin}/v1"], resume, "past-arguments")


def main() -> int:
    isolate()
    match sys.argv[1:]:
        case ["claude", ollama, models, model]:
            return 0 if claude(ollama, models, model) else 1
        case ["codex", llama_server, model]:
            return 0 if codex(llama_server, model) else 1
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
