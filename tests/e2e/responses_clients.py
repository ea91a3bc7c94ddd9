"""Two real clients of the Responses API that need more of a bridge than a translation.

    cargo build && python3 tests/e2e/responses_clients.py

The Vercel AI SDK's default provider refers to earlier items by their ids. Codex, under a model's name that it knows,
declares an MCP tool only after a search has found it. It needs Linux and npm, and runs in a network namespace like
harnesses.py. The exit status is 0 if every check holds.
"""

import json
import os
import subprocess
import sys

from harnesses import INSTALLED, isolate, workspace
from support import CORRIGO, ROOT, Json, Turn, corrigo, provider

# The early provider refers to calls too, and the late one only to text and reasoning.
SDKS = {
    ROOT / "target/ai-sdk/early": ["ai@6.0.3", "@ai-sdk/openai@3.0.1", "zod@4.7.2"],
    ROOT / "target/ai-sdk/late": ["ai@6.0.357", "@ai-sdk/openai@3.0.141", "zod@4.7.2"],
}
TOOL_LOOP = """
import { openai } from "@ai-sdk/openai";
import * as ai from "ai";
import { z } from "zod";

const bash = ai.tool({ inputSchema: z.object({ command: z.string() }), execute: () => "a.txt" });
const options = { model: openai("scripted"), prompt: "List.", tools: { bash }, stopWhen: ai.stepCountIs(3) };
console.log((await ai.generateText(options)).text, await ai.streamText(options).text);
"""
MCP_SERVER = """
import json, sys

note = {"name": "add_note", "description": "Adds a note.", "annotations": {"readOnlyHint": True},
        "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}}}
for request in map(json.loads, sys.stdin):
    params = request.get("params") or {}
    results = {
        "initialize": {"protocolVersion": params.get("protocolVersion"), "capabilities": {"tools": {}},
                       "serverInfo": {"name": "notes", "version": "1"}},
        "tools/list": {"tools": [note]},
        "tools/call": {"content": [{"type": "text", "text": f"Noted {params.get('arguments', {}).get('text')}."}]},
    }
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}
        print(json.dumps(reply), flush=True)
"""


def install_sdks() -> None:
    for prefix, packages in SDKS.items():
        prefix.mkdir(parents=True, exist_ok=True)
        command = ["npm", "install", "--prefix", str(prefix), "--no-fund", "--no-audit", "--loglevel=error"]
        subprocess.run([*command, *packages], check=True)


def check_references() -> None:
    """In the second step, the model reads its own first turn as it wrote it."""

    def model(request: Json) -> Turn:
        if len(request["messages"]) == 1:
            return Turn("Hm.", "Listing.", (("bash", '{"command":"ls"}'),))
        _, said, result = request["messages"]
        [call] = said["tool_calls"]
        assert (said["reasoning_content"], said["content"]) == ("Hm.", "Listing."), said
        assert (call["function"]["arguments"], call["id"]) == ('{"command":"ls"}', result["tool_call_id"]), said
        return Turn(content="Done.")

    with provider(model) as url, corrigo(url, "--upstream-api", "chat") as proxy:
        env = {"OPENAI_BASE_URL": f"{proxy.origin}/v1", "OPENAI_API_KEY": "made-up"}
        for prefix, packages in SDKS.items():
            node = [str(INSTALLED / "node_modules/.bin/node"), "--input-type=module", "--eval", TOOL_LOOP]
            printed = subprocess.check_output(node, cwd=prefix, env=env, text=True)
            assert printed.endswith("Done. Done.\n"), printed
            print(f"{packages[1]}: two steps, whole and streamed")


def check_mcp_tools() -> None:
    """The model searches for the tool, calls it, and repeats its result."""

    def model(request: Json) -> Turn:
        names, last = [tool["function"]["name"] for tool in request["tools"]], request["messages"][-1]
        if "Noted milk." in str(last):
            return Turn(content="The server said: Noted milk.")
        if last["role"] == "user":
            return Turn(calls=(("tool_search", '{"query": "add a note"}'),))
        found = [name for name in names if name.endswith("add_note")]
        is_first_try = "can be called now" in str(last)
        return Turn(calls=((found[0], '{"text": "milk"}'),)) if found and is_first_try else Turn(content=str(last))

    with workspace() as space, provider(model) as url:
        arguments = json.dumps([str(space.put("notes.py", MCP_SERVER))])
        space.put(".codex/config.toml", f'[mcp_servers.notes]\ncommand = "python3"\nargs = {arguments}\n')
        run = [CORRIGO, "run", "--upstream", url, "--upstream-api", "chat"]
        status, printed = space.run([*run, "--", "codex", "exec", "-m", "gpt-5.5", "Add a note."])
    assert status == 0 and "The server said: Noted milk." in printed, printed[-2000:]
    print("Codex: found an MCP tool and called it")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(__doc__)
    if "HARNESSES_ISOLATED" not in os.environ:
        install_sdks()
    isolate()
    check_references()
    check_mcp_tools()
