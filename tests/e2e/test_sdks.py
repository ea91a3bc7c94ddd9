"""The official SDKs, with their stream helpers, assemble repaired turns in every API and through both bridges."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import anthropic
import openai
import pytest
from support import Json, Turn, corrigo, provider

SCHEMA: Json = {
    "type": "object",
    "properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}},
    "required": ["command"],
}
LS = '{"command": "ls"}'
LOOP = "I should read that file once more. " * 300
USER: Any = [{"role": "user", "content": "Go on."}]


@dataclass
class Assembled:
    reasoning: str = ""
    content: str = ""
    calls: list[Json] = field(default_factory=list)


def ask_chat(origin: str, stream: bool, retries: int) -> Assembled:
    api = openai.OpenAI(base_url=f"{origin}/v1", api_key="made-up", max_retries=retries).chat.completions
    request: Any = {"model": "m", "messages": USER}
    request["tools"] = [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}]
    if stream:
        with api.stream(**request, stream_options={"include_usage": True}) as events:
            completion: Any = events.get_final_completion()
    else:
        completion = api.create(**request)
    message = completion.choices[0].message
    calls = [json.loads(call.function.arguments) for call in message.tool_calls or []]
    assert (message.role, completion.usage.completion_tokens) == ("assistant", 10)
    assert completion.choices[0].finish_reason == ("tool_calls" if calls else "stop")
    return Assembled(getattr(message, "reasoning_content", ""), message.content or "", calls)


def ask_responses(origin: str, stream: bool, retries: int) -> Assembled:
    api = openai.OpenAI(base_url=f"{origin}/v1", api_key="made-up", max_retries=retries).responses
    request: Any = {"model": "m", "input": USER, "store": False}
    request["tools"] = [{"type": "function", "name": "bash", "parameters": SCHEMA, "strict": False}]
    if stream:
        with api.stream(**request) as events:
            response: Any = events.get_final_response()
    else:
        response = api.create(**request)
    assert (response.status, response.usage.output_tokens) == ("completed", 10)
    thoughts = [item.content or item.summary for item in response.output if item.type == "reasoning"]
    calls = [json.loads(item.arguments) for item in response.output if item.type == "function_call"]
    return Assembled("".join(part.text for parts in thoughts for part in parts), response.output_text, calls)


def ask_messages(origin: str, stream: bool, retries: int) -> Assembled:
    api = anthropic.Anthropic(base_url=origin, api_key="made-up", max_retries=retries).messages
    request: Any = {"model": "m", "max_tokens": 999, "messages": USER, "thinking": {"type": "adaptive"}}
    request["tools"] = [{"name": "bash", "input_schema": SCHEMA}]
    if stream:
        with api.stream(**request) as events:
            message: Any = events.get_final_message()
    else:
        message = api.create(**request)
    calls = [block.input for block in message.content if block.type == "tool_use"]
    assert (message.stop_reason, message.usage.output_tokens) == ("tool_use" if calls else "end_turn", 10)
    reasoning = "".join(block.thinking for block in message.content if block.type == "thinking")
    return Assembled(reasoning, "".join(block.text for block in message.content if block.type == "text"), calls)


@dataclass
class Route:
    """A client of one API, corrigo, and a model that says the turns it is given, the last of them again and again."""

    origin: str
    client: Callable[[str, bool, int], Assembled]
    script: list[Turn]
    requests: list[Json]

    def ask(self, *turns: Turn, stream: bool = True, retries: int = 0) -> Assembled:
        self.script[:] = turns
        self.requests.clear()
        got = self.client(self.origin, stream, retries)
        return Assembled(got.reasoning.strip(), got.content.strip(), got.calls)


@pytest.fixture(
    scope="module",
    params=[
        (ask_chat, False),
        (ask_responses, False),
        (ask_messages, False),
        (ask_responses, True),
        (ask_messages, True),
    ],
    ids=["chat", "responses-bridged", "messages-bridged", "responses", "messages"],
)
def route(request: pytest.FixtureRequest) -> Iterator[Route]:
    client, is_native = request.param
    script: list[Turn] = []
    requests: list[Json] = []

    def model(asked: Json) -> Turn:
        requests.append(asked)
        return script[min(len(requests), len(script)) - 1]

    with contextlib.ExitStack() as stack:
        upstream, flags = stack.enter_context(provider(model)), ["--upstream-api", "chat"]
        if is_native:
            # A bridge with its repairs off is a provider of the native API that passes the defects on.
            stages_off = [f"--{stage}=off" for stage in ("json", "coerce", "leak", "think", "loops")]
            upstream, flags = stack.enter_context(corrigo(upstream, *flags, *stages_off, "--attempts=1")).origin, []
        proxy = stack.enter_context(corrigo(upstream, *flags, "--keep-alive=100ms"))
        yield Route(proxy.origin, client, script, requests)


TURNS = {
    "sound": (Turn("Hm.", "Listing.", (("bash", LS),)), Assembled("Hm.", "Listing.", [{"command": "ls"}])),
    "hermes after a think block": (
        Turn(content=f'<think>Hm.</think>Listing.\n<tool_call>{{"name": "bash", "arguments": {LS}}}</tool_call>'),
        Assembled("Hm.", "Listing.", [{"command": "ls"}]),
    ),
    "qwen xml in reasoning": (
        Turn("Hm.\n<tool_call>\n<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>"),
        Assembled("Hm.", "", [{"command": "ls"}]),
    ),
    "a mistyped argument beside a sound call": (
        Turn(calls=(("bash", LS), ("bash", '{"command": "pwd", "timeout": "20"}'))),
        Assembled(calls=[{"command": "ls"}, {"command": "pwd", "timeout": 20}]),
    ),
}


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("name", TURNS)
def test_a_repaired_turn_is_assembled(route: Route, name: str, stream: bool) -> None:
    sent, expected = TURNS[name]
    assert route.ask(sent, stream=stream) == expected


def test_raw_quotes_are_escaped_while_keep_alives_flow(route: Route) -> None:
    leak = '<tool_call>{"name": "bash", "arguments": {"command": "echo "hi" now"}}</tool_call>'
    sent = Turn(content=f"Saying.\n{leak}", pause=0.5)
    assert route.ask(sent) == Assembled("", "Saying.", [{"command": 'echo "hi" now'}])


def test_a_reask_and_a_retry_arrive_as_one_turn(route: Route) -> None:
    got = route.ask(Turn(LOOP), Turn(content="Listing.", calls=(("bash", "{}"),)), Turn(calls=(("bash", LS),)))
    assert (got.content, got.calls, len(route.requests)) == ("Listing.", [{"command": "ls"}], 3)


@pytest.mark.parametrize(
    ("turn", "requests", "wording"),
    [
        (Turn(content="Slow down.", status=429), 3, "Slow down"),
        (Turn(content="It broke.", status=500), 3, "It broke"),
        (Turn(content="The maximum context length is 8 tokens.", status=400), 1, "maximum context length"),
        (Turn(content="Half", calls=(("bash", LS),), dies=True), 1, "server error"),
        (Turn(LOOP), 3, "repeating"),
    ],
    ids=["429", "500", "overflow", "dead stream", "loop"],
)
def test_failures_raise_and_retries_do_not_multiply(route: Route, turn: Turn, requests: int, wording: str) -> None:
    with pytest.raises((openai.APIError, anthropic.APIError), match=wording):
        route.ask(turn, retries=2)
    assert len(route.requests) == requests
