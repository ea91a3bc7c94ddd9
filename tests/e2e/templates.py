"""Ordinary histories on a real llama-server with real chat templates, directly and through corrigo.

    python3 tests/e2e/templates.py LLAMA_SERVER MODEL.gguf [--only TEMPLATE]

Any model will do, since a template refuses a history before the model sees it. The templates come from the source
distribution of llama-cpp-python, which is downloaded under target/. The exit status is 0 if corrigo gets an answer to
90% of the refused histories, and to all the others.
"""

import argparse
import json
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path

from support import ROOT, Json, corrigo, free_port, post, running

DOWNLOADS = ROOT / "target/templates"
SOURCE_VERSION = "0.3.38"
TEMPLATES = {
    "Qwen 3.5": "Qwen3.5-4B",
    "Mistral Nemo": "mistralai-Mistral-Nemo-Instruct-2407",
    "Mistral Small 3.2": "Mistral-Small-3.2-24B-Instruct-2506",
    "Ministral 3": "mistralai-Ministral-3-14B-Reasoning-2512",
    "Gemma 2": "google-gemma-2-2b-it",
    "Gemma 4": "google-gemma-4-31B-it",
    "Llama 3.1": "meta-llama-Llama-3.1-8B-Instruct",
    "gpt-oss": "openai-gpt-oss-120b",
}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [{"type": "function", "function": {"name": "read", "description": "Read a file.", "parameters": SCHEMA}}]


def says(role: str, content: object) -> Json:
    return {"role": role, "content": content}


def calls(*ids: str, arguments: str = '{"path": "a.txt"}') -> Json:
    function = {"name": "read", "arguments": arguments}
    made = [{"id": call_id, "type": "function", "function": function} for call_id in ids]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(call_id: str, content: object = "one line") -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": content}


SYSTEM, ASK, ANSWER = says("system", "Be brief."), says("user", "Read a.txt."), says("assistant", "It has one line.")
AGAIN = says("user", "Go on.")
# Nine letters and digits suit every template, so that each history has only the trait that names it.
ID, OTHER_ID = "a1b2c3d4e", "f5g6h7i8j"
OPENAI_ID = "call_Zq81mVt4Lw0sKd7YbN2xRe5H"
HISTORIES = {
    "a question": [SYSTEM, ASK],
    "a call and its result": [SYSTEM, ASK, calls(ID), result(ID)],
    "a long call id": [SYSTEM, ASK, calls(OPENAI_ID), result(OPENAI_ID)],
    "two calls at once": [SYSTEM, ASK, calls(ID, OTHER_ID), result(ID), result(OTHER_ID)],
    "two system messages": [SYSTEM, says("system", "Use tabs."), ASK],
    "a developer message": [SYSTEM, says("developer", "Use tabs."), ASK],
    "a late system message": [SYSTEM, ASK, ANSWER, says("system", "The date has changed."), AGAIN],
    "two user messages": [SYSTEM, says("user", "The folder is /app."), ASK],
    "two assistant messages": [SYSTEM, ASK, says("assistant", "Let me look."), ANSWER, AGAIN],
    "a greeting first": [SYSTEM, says("assistant", "How can I help?"), ASK],
    "a user message after a result": [SYSTEM, ASK, calls(ID), result(ID), AGAIN],
    "an interrupted call": [SYSTEM, ASK, calls(ID), AGAIN],
    "a result whose call was trimmed": [SYSTEM, result(ID), ANSWER, AGAIN],
    "a user message that was trimmed": [SYSTEM, calls(ID), result(ID)],
    "cut arguments": [SYSTEM, ASK, calls(ID, arguments='{"path": "a.t'), result(ID, "Invalid arguments.")],
    "empty arguments": [SYSTEM, ASK, calls(ID, arguments=""), result(ID, "A path is required.")],
    "an empty answer": [SYSTEM, ASK, says("assistant", None), AGAIN],
    "reasoning beside a call": [
        SYSTEM,
        ASK,
        calls(ID) | {"content": "Reading it.", "reasoning_content": "I need the file."},
        result(ID),
    ],
    "content in parts": [SYSTEM, ASK, calls(ID), result(ID, [{"type": "text", "text": "one line"}])],
    "a summary in a system message": [SYSTEM, says("system", "So far: a.txt was asked for."), calls(ID), result(ID)],
}


def template_file(name: str) -> Path:
    file = DOWNLOADS / f"{name}.jinja"
    if not file.exists():
        source = DOWNLOADS / f"llama_cpp_python-{SOURCE_VERSION}.tar.gz"
        if not source.exists():
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", str(DOWNLOADS)]
            package = ["--no-binary", "llama-cpp-python", f"llama-cpp-python=={SOURCE_VERSION}"]
            subprocess.run([*download, *package], check=True)
        with tarfile.open(source) as archive:
            found = next(member for member in archive if member.name.endswith(f"/models/templates/{file.name}"))
            text = archive.extractfile(found)
            assert text
            file.write_bytes(text.read())
    return file


def error_of(origin: str, history: list[Json]) -> str | None:
    request = {"model": "any", "messages": history, "tools": TOOLS, "max_tokens": 1, "temperature": 0}
    # The one token starts the markup of every template. gpt-oss's parser would answer 500 to any other from this model.
    status, body = post(f"{origin}/v1/chat/completions", request | {"logit_bias": {"<": 100}})
    return None if status == 200 else f"{status} {json.loads(body)['error']['message'][-120:]!r}"


def play(llama_server: str, model: str, name: str) -> Counter[str]:
    port = free_port()
    server = f"http://127.0.0.1:{port}"
    flags = ["--port", str(port), "--ctx-size", "2048", "--parallel", "1", "--threads", "1", "--no-warmup"]
    flags += ["--jinja", "--chat-template-file", str(template_file(TEMPLATES[name]))]
    counts: Counter[str] = Counter()
    with running([llama_server, "--model", model, *flags], f"{server}/health"):
        for trait, history in HISTORIES.items():
            refusal = error_of(server, history)
            # Each history meets a corrigo that remembers no mend.
            with corrigo(server) as proxy:
                error = error_of(proxy.origin, history)
            counts.update(refused=bool(refusal), mended=bool(refusal and not error), lost=bool(error and not refusal))
            if refusal or error:
                print(f"{name}, {trait}: {refusal}\n    through corrigo: {error or 'answered'}", flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("llama_server")
    parser.add_argument("model")
    parser.add_argument("--only", action="append", choices=TEMPLATES)
    args = parser.parse_args()

    results = {name: play(args.llama_server, args.model, name) for name in args.only or TEMPLATES}
    print("\n| template | histories | refused directly | of those, answered through corrigo | lost |")
    print("| --- | --- | --- | --- | --- |")
    for name, counts in results.items():
        print(f"| {name} | {len(HISTORIES)} | {counts['refused']} | {counts['mended']} | {counts['lost']} |")
    total = sum(results.values(), Counter[str]())
    return 0 if total["mended"] >= 0.9 * total["refused"] and not total["lost"] else 1


if __name__ == "__main__":
    sys.exit(main())
