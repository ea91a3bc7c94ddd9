"""Processes and a scripted provider on loopback, for the tests that use real clients and servers."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
CORRIGO = os.environ.get("CORRIGO_BINARY", str(ROOT / "target/debug/corrigo"))

Json = dict[str, Any]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def post(url: str, body: Json) -> tuple[int, str]:
    """The status and the body of the answer, whether it is an error or not."""
    request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


@contextlib.contextmanager
def running(
    command: Sequence[str | Path], ready_url: str, env: dict[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server for the length of the block, which starts once `ready_url` answers."""
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + 120
            while True:
                with contextlib.suppress(OSError), urllib.request.urlopen(ready_url):
                    break
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read()[-2000:]}")
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


@dataclass(frozen=True)
class Proxy:
    origin: str
    admin: str
    env: dict[str, str]

    def records(self) -> list[Json]:
        printed = subprocess.check_output([CORRIGO, "log", "--json"], env=self.env, text=True)
        return [json.loads(line) for line in printed.splitlines()]

    def metrics(self) -> str:
        with urllib.request.urlopen(f"{self.admin}/metrics") as response:
            return str(response.read().decode())


@contextlib.contextmanager
def corrigo(upstream: str, *flags: str) -> Iterator[Proxy]:
    listen, admin = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    command = [CORRIGO, "serve", "--upstream", upstream, "--listen", listen, "--admin", admin, *flags]
    with tempfile.TemporaryDirectory() as home, running(command, f"http://{admin}/ready", {"HOME": home}):
        yield Proxy(f"http://{listen}", f"http://{admin}", {"HOME": home})


@dataclass(frozen=True)
class Turn:
    """What a scripted model says. Each call is a tool's name and its raw arguments.

    The provider waits `before_headers` seconds before it answers at all, and `after_opening` after a stream's first
    event. It spreads the other events over `writing` seconds, and waits `pause` before the finish reason.
    """

    reasoning: str = ""
    content: str = ""
    calls: tuple[tuple[str, str], ...] = ()
    status: int = 200
    dies: bool = False
    before_headers: float = 0
    after_opening: float = 0
    writing: float = 0
    pause: float = 0
    finish: str = ""
    prompt_tokens: int = 20

    def deltas(self) -> Iterator[Json]:
        yield {"role": "assistant", "content": ""}
        yield from ({"reasoning_content": piece} for piece in pieces(self.reasoning))
        yield from ({"content": piece} for piece in pieces(self.content))
        for index, (name, arguments) in enumerate(self.calls):
            yield {"tool_calls": [{"index": index, **call_object(name, "")}]}
            for piece in pieces(arguments):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def messages_events(self) -> Iterator[Json]:
        """The content and the calls as a stream of the Messages API."""
        usage = {"input_tokens": 20, "output_tokens": 10}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted", "usage": usage}
        yield {"type": "message_start", "message": message | {"content": []}}
        blocks: list[tuple[Json, list[Json]]] = []
        if self.content:
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(self.content)]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for name, arguments in self.calls:
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(arguments)]
            blocks.append(
                ({"type": "tool_use", "id": f"toolu_{os.urandom(6).hex()}", "name": name, "input": {}}, deltas)
            )
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": "tool_use" if self.calls else "end_turn"}
        yield {"type": "message_delta", "delta": ending, "usage": usage}
        yield {"type": "message_stop"}

    def paced(self, events: Iterator[Json]) -> Iterator[Json]:
        opening, *rest = events
        yield opening
        time.sleep(self.after_opening)
        for event in rest:
            if self.writing:
                time.sleep(self.writing / len(rest))
            yield event

    def message(self) -> Json:
        calls = [call_object(name, arguments) for name, arguments in self.calls]
        return {"role": "assistant", "content": self.content, "reasoning_content": self.reasoning, "tool_calls": calls}


def pieces(text: str) -> list[str]:
    return [text[at : at + 7] for at in range(0, len(text), 7)]


def call_object(name: str, arguments: str) -> Json:
    return {"id": f"call_{os.urandom(6).hex()}", "type": "function", "function": {"name": name, "arguments": arguments}}


@contextlib.contextmanager
def provider(model: Callable[[Json], Turn], listed: Sequence[Json] = ()) -> Iterator[str]:
    """A server of Chat Completions and of streamed Messages that answers as `model` says. Yields its base URL."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_: Any) -> None:
            pass

        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"object": "list", "data": list(listed)}).encode())

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            turn = model(request)
            streams = bool(request.get("stream")) and turn.status == 200
            time.sleep(turn.before_headers)
            with contextlib.suppress(ConnectionError):
                self.send_response(turn.status)
                self.send_header("content-type", "text/event-stream" if streams else "application/json")
                self.end_headers()
                if streams and self.path.startswith("/v1/messages"):
                    for event in turn.paced(turn.messages_events()):
                        self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
                else:
                    self.answer(turn, streams)

        def answer(self, turn: Turn, streams: bool) -> None:
            envelope = {"id": "chatcmpl-1", "created": 1, "model": "scripted"}
            ending = {"index": 0, "finish_reason": turn.finish or ("tool_calls" if turn.calls else "stop")}
            usage = {"prompt_tokens": turn.prompt_tokens, "completion_tokens": 10}
            usage["total_tokens"] = turn.prompt_tokens + 10
            if not streams:
                choices = [ending | {"message": turn.message()}]
                reply = envelope | {"object": "chat.completion", "choices": choices, "usage": usage}
                body = reply if turn.status == 200 else {"error": {"message": turn.content}}
                self.wfile.write(json.dumps(body).encode())
                return

            def send(fields: Json) -> None:
                chunk = envelope | {"object": "chat.completion.chunk"} | fields
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

            for delta in turn.paced(turn.deltas()):
                send({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
            time.sleep(turn.pause)
            if not turn.dies:
                send({"choices": [ending | {"delta": {}}]})
                send({"choices": [], "usage": usage})
                self.wfile.write(b"data: [DONE]\n\n")

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
