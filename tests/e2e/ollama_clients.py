"""Ollama's official client and LangChain's, each as a function that asks for one turn with a tool.

    OLLAMA=ollama OLLAMA_MODELS=DIR scripts/python tests/e2e/ollama_clients.py MODEL

As a script, this runs both through corrigo against a real Ollama, on every route that has Ollama's
API at one end. MODEL is one of DIR's, and takes tools. The exit status is 0 if every check holds.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import anthropic
import ollama
import openai
from langchain_ollama import ChatOllama
from support import Json, corrigo, free_port, running

SCHEMA: Json = {
    "type": "object",
    "properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}},
    "required": ["command"],
}
TOOL: Json = {"type": "function", "function": {"name": "bash", "description": "Runs a command.", "parameters": SCHEMA}}
PROMPT = "Run the command ls."
TOKEN_LIMIT = 60


@dataclass
class Assembled:
    reasoning: str = ""
    content: str = ""
    calls: list[Json] = field(default_factory=list)


def ask_ollama(origin: str, model: str, stream: bool) -> Assembled:
    request: Any = {"model": model, "messages": [{"role": "user", "content": PROMPT}], "tools": [TOOL]}
    request |= {"stream": stream, "options": {"temperature": 0, "num_predict": TOKEN_LIMIT}}
    reply: Any = ollama.Client(origin).chat(**request)
    lines = list(reply) if stream else [reply]
    assert [line.done for line in lines].count(True) == 1 and lines[-1].eval_count
    return Assembled(
        "".join(line.message.thinking or "" for line in lines).strip(),
        "".join(line.message.content for line in lines).strip(),
        [dict(call.function.arguments) for line in lines for call in line.message.tool_calls or []],
    )


def ask_langchain(origin: str, model: str, stream: bool) -> Assembled:
    # LangChain shows reasoning only if it asked for some, which Ollama rejects for a model that has none.
    reasoning = True if model == "scripted" else None
    chat = ChatOllama(
        base_url=origin,
        model=model,
        temperature=0,
        num_predict=TOKEN_LIMIT,
        reasoning=reasoning,
        validate_model_on_init=True,
    ).bind_tools([TOOL])
    first, *rest = chat.stream(PROMPT) if stream else [chat.invoke(PROMPT)]
    message: Any = sum(rest, first)
    assert message.usage_metadata["output_tokens"] and not message.invalid_tool_calls
    thoughts = message.additional_kwargs.get("reasoning_content", "")
    return Assembled(thoughts.strip(), message.content.strip(), [call["args"] for call in message.tool_calls])


CLIENTS: list[Callable[[str, str, bool], Assembled]] = [ask_ollama, ask_langchain]


def check_own_clients(server: str, model: str) -> None:
    """Through corrigo, natively and over Ollama's Chat Completions, each client gets what it gets directly."""
    direct = ask_ollama(server, model, True)
    assert direct.calls, direct
    for api in ("auto", "chat"):
        with corrigo(server, "--upstream-api", api) as proxy:
            for ask, stream in ((ask_ollama, True), (ask_ollama, False), (ask_langchain, True)):
                got = ask(proxy.origin, model, stream)
                print(f"{ask.__name__}, upstream_api {api}, stream {stream}: {got}")
                assert got == direct
            assert "tools" in (ollama.Client(proxy.origin).show(model).capabilities or [])
            assert not proxy.records()


def check_other_clients(server: str, model: str) -> None:
    """The SDKs of the other APIs make a call, and are told of an overflow in their own words."""
    with corrigo(server, "--upstream-api", "ollama", "--context", "1024") as proxy:
        gpt = openai.OpenAI(base_url=f"{proxy.origin}/v1", api_key="made-up", max_retries=0)
        claude = anthropic.Anthropic(base_url=proxy.origin, api_key="made-up", max_retries=0)
        common: Any = {"model": model, "extra_body": {"temperature": 0}}
        nested: Any = TOOL
        flat: Any = {"type": "function", **TOOL["function"]}
        named: Any = {"name": "bash", "description": "Runs a command.", "input_schema": SCHEMA}

        def chat(messages: Any) -> bool:
            reply = gpt.chat.completions.create(**common, messages=messages, tools=[nested], max_tokens=TOKEN_LIMIT)
            return bool(reply.choices[0].message.tool_calls)

        def responses(messages: Any) -> bool:
            reply = gpt.responses.create(**common, input=messages, tools=[flat], max_output_tokens=TOKEN_LIMIT)
            return bool(reply.output[-1].type == "function_call")

        def messages(messages: Any) -> bool:
            with claude.messages.stream(**common, messages=messages, tools=[named], max_tokens=TOKEN_LIMIT) as events:
                return events.get_final_message().stop_reason == "tool_use"

        code = "context_length_exceeded"
        for ask, words in ((chat, code), (responses, code), (messages, "prompt is too long")):
            assert ask([{"role": "user", "content": PROMPT}])
            try:
                ask([{"role": "user", "content": "Summer rains follow winter storms. " * 300}])
            except (openai.BadRequestError, anthropic.BadRequestError) as error:
                print(f"{ask.__name__}: made a call, and the overflow was {error.body}")
                assert words in str(error.body)
            else:
                raise AssertionError(f"{ask.__name__}: a prompt was cut in silence")
        assert ollama.Client(server).ps().models[0].context_length == 1024


def main(model: str) -> None:
    server = f"http://127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "OLLAMA_HOST": server, "OLLAMA_MODELS": os.environ["OLLAMA_MODELS"]}
        env |= {"OLLAMA_NO_CLOUD": "1", "OLLAMA_NOPRUNE": "1", "OLLAMA_CONTEXT_LENGTH": "2048"}
        with running([os.environ.get("OLLAMA", "ollama"), "serve"], server, env) as process:
            try:
                check_own_clients(server, model)
                check_other_clients(server, model)
            finally:
                # Killed, Ollama would leave the process that runs its model behind.
                process.terminate()
                process.wait()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
