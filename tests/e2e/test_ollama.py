"""Ollama's official client and LangChain's assemble repaired turns, natively and through the bridge."""

import contextlib
from collections.abc import Callable, Iterator

import ollama
import pytest
from ollama_clients import CLIENTS, Assembled
from support import Turn, corrigo, provider

LS = '{"command": "ls"}'
Client = Callable[[str, str, bool], Assembled]

# The turns that the model has yet to say. It says the last one again and again.
script: list[Turn] = []


@pytest.fixture(scope="module", params=["native", "bridged"])
def origin(request: pytest.FixtureRequest) -> Iterator[str]:
    with contextlib.ExitStack() as stack:
        model = provider(lambda _: script.pop(0) if len(script) > 1 else script[0], [{"id": "scripted"}])
        upstream, flags = stack.enter_context(model), ["--upstream-api", "chat"]
        if request.param == "native":
            # A bridge with its repairs off is an Ollama that passes the defects on.
            stages_off = [f"--{stage}=off" for stage in ("json", "coerce", "leak", "think", "loops")]
            upstream, flags = stack.enter_context(corrigo(upstream, *flags, *stages_off, "--attempts=1")).origin, []
        yield stack.enter_context(corrigo(upstream, *flags, "--keep-alive=100ms")).origin


TURNS = {
    "sound": ([Turn("Hm.", "Listing.", (("bash", LS),))], Assembled("Hm.", "Listing.", [{"command": "ls"}])),
    "hermes after a think block, while keep-alives flow": (
        [
            Turn(
                content=f'<think>Hm.</think>Listing.\n<tool_call>{{"name": "bash", "arguments": {LS}}}</tool_call>',
                pause=0.3,
            )
        ],
        Assembled("Hm.", "Listing.", [{"command": "ls"}]),
    ),
    "a mistyped argument beside a sound call": (
        [Turn(calls=(("bash", LS), ("bash", '{"command": "pwd", "timeout": "20"}')))],
        Assembled(calls=[{"command": "ls"}, {"command": "pwd", "timeout": 20}]),
    ),
    "a re-ask": (
        [Turn(calls=(("bash", "{}"),)), Turn(calls=(("bash", LS),))],
        Assembled(calls=[{"command": "ls"}]),
    ),
}


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("name", TURNS)
def test_a_repaired_turn_is_assembled(origin: str, name: str, client: Client, stream: bool) -> None:
    script[:], expected = TURNS[name]
    assert client(origin, "scripted", stream) == expected


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("turn", "wording"),
    [
        (Turn(content="The maximum context length is 8 tokens.", status=400), "exceeds the context length"),
        (Turn(content="Half", calls=(("bash", LS),), dies=True), "server error"),
    ],
    ids=["overflow", "dead stream"],
)
def test_a_failure_raises(origin: str, client: Client, turn: Turn, wording: str) -> None:
    script[:] = [turn]
    with pytest.raises(ollama.ResponseError, match=wording):
        client(origin, "scripted", True)


def test_the_model_is_listed_with_tools(origin: str) -> None:
    client = ollama.Client(origin)
    assert [model.model for model in client.list().models] == ["scripted"]
    assert client.show("scripted").capabilities == ["completion", "tools"]
    assert not client.ps().models
