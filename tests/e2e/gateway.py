"""corrigo as a team's gateway, with real processes.

    LLAMA_SERVER=llama-server python3 tests/e2e/gateway.py pool MODEL.gguf
    python3 tests/e2e/gateway.py reload [SECONDS]

pool     Eight sessions of six turns go to two llama-servers: by round-robin in nginx, by two replicas of corrigo, and
         by those again with one server killed half-way. It prints the share of the prompts that came from the cache.
reload   Clients stream turns that need a repair, while a good and a bad file are reloaded in turn, one each second.

The exit status is 0 if no turn and no record was lost, and for `pool` if corrigo's cache share is the higher.
"""

import contextlib
import itertools
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from support import CORRIGO, Json, Proxy, Turn, free_port, provider, running

SESSIONS, TURNS = 8, 6
CLIENTS = 16
WORDS = ["river", "stone", "cloud", "apple", "tiger", "piano", "candle", "forest", "window", "silver", "garden", "lamp"]


@dataclass(frozen=True)
class Replica:
    proxy: Proxy
    process: subprocess.Popen[bytes]
    file: Path

    def count(self, series: str) -> int:
        """The sum of the series whose line matches the pattern `series`."""
        lines = [line for line in self.proxy.metrics().splitlines() if re.match(series, line)]
        return sum(int(line.split()[-1]) for line in lines)


@contextlib.contextmanager
def replica(config: str) -> Iterator[Replica]:
    listen, admin = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as home:
        file, env = Path(home, "corrigo.toml"), {"HOME": home}
        file.write_text(config)
        command = [CORRIGO, "serve", "--config", str(file), "--listen", listen, "--admin", admin]
        with running(command, f"http://{admin}/ready", env) as process:
            yield Replica(Proxy(f"http://{listen}", f"http://{admin}", env), process, file)


def post(origin: str, body: Json) -> tuple[str, str]:
    """The reply to a turn, and its id. A status that is no success raises an error."""
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(f"{origin}/v1/chat/completions", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=300) as response:
        return response.read().decode(), response.headers.get("x-corrigo-id", "")


def pool_of(urls: list[str]) -> str:
    sections = "".join(f'[upstreams.s{number}]\nurl = "{url}"\n' for number, url in enumerate(urls))
    return f'{sections}[models."*"]\nupstreams = [["s0", "s1"]]\n'


@contextlib.contextmanager
def llama_servers(model: str) -> Iterator[dict[str, subprocess.Popen[bytes]]]:
    """Two fresh servers by their origins. Either has room to cache every session."""
    flags = ["-m", model, "--jinja", "-c", "4096", "-np", str(SESSIONS), "--cache-ram", "0", "-t", "1", "--no-warmup"]
    with contextlib.ExitStack() as stack:
        servers = {}
        for port in (free_port(), free_port()):
            origin, command = f"http://127.0.0.1:{port}", [os.environ.get("LLAMA_SERVER", "llama-server"), *flags]
            command += ["--port", str(port), "--slot-prompt-similarity", "0.3"]
            servers[origin] = stack.enter_context(running(command, f"{origin}/health"))
        yield servers


@contextlib.contextmanager
def round_robin(origins: list[str]) -> Iterator[str]:
    port, members = free_port(), "".join(f"server {origin.removeprefix('http://')};" for origin in origins)
    with tempfile.TemporaryDirectory() as folder:
        paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        server = f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://pool; }} }}"
        file = Path(folder, "nginx.conf")
        file.write_text(
            f"daemon off; master_process off; pid {folder}/pid; events {{}}"
            f"http {{ access_log off; {paths} upstream pool {{ {members} }} {server} }}"
        )
        with running(["nginx", "-e", "stderr", "-c", file], f"http://127.0.0.1:{port}/health"):
            yield f"http://127.0.0.1:{port}"


def converse(origins: list[str], half_way: Callable[[], None] = lambda: None) -> float:
    """Plays every session, in the same shuffled order each time. Prints and returns the share from the cache."""
    chance, targets = random.Random(1), itertools.cycle(origins)
    histories: list[list[Json]] = [[{"role": "system", "content": "Be brief."}] for _ in range(SESSIONS)]
    read = cached = 0
    for turn in range(TURNS):
        if turn == TURNS // 2:
            half_way()
        for history in chance.sample(histories, SESSIONS):
            history.append({"role": "user", "content": " ".join(chance.choices(WORDS, k=8 if turn else 24))})
            reply = json.loads(post(next(targets), {"model": "m", "messages": history, "max_tokens": 1})[0])
            history.append({"role": "assistant", "content": "Yes."})
            read += reply["usage"]["prompt_tokens"]
            cached += reply["timings"]["cache_n"]
    print(f"{cached} of {read} prompt tokens from the cache ({cached / read:.0%})", flush=True)
    return cached / read


def pool(model: str) -> bool:
    print("nginx, round-robin:        ", end="")
    with llama_servers(model) as servers, round_robin(list(servers)) as origin:
        unranked = converse([origin])
    print("two replicas of corrigo:   ", end="")
    with llama_servers(model) as servers, replica(pool_of(list(servers))) as a, replica(pool_of(list(servers))) as b:
        ranked = converse([a.proxy.origin, b.proxy.origin])
    print("and one server is killed:  ", end="")
    with llama_servers(model) as servers, replica(pool_of(list(servers))) as a, replica(pool_of(list(servers))) as b:
        converse([a.proxy.origin, b.proxy.origin], next(iter(servers.values())).kill)
        tries = [each.count(r'corrigo_retries_total.*"unreachable"') for each in (a, b)]
        rests = [each.count("corrigo_upstream_rests_total") for each in (a, b)]
    print(f"no turn failed; each replica tried the dead server {tries} times, and rested it {rests} times")
    return ranked > unranked and tries == rests and sum(tries) > 0


def reload(seconds: int) -> bool:
    tool = {"name": "bash", "parameters": {"type": "object", "properties": {"command": {"type": "string"}}}}
    request: Json = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "List the files."}]}
    request["tools"] = [{"type": "function", "function": tool}]
    broken = Turn(content="Listing.", calls=(("bash", '{"command": "ls",}'),), pause=0.3)
    with provider(lambda _: broken) as one, provider(lambda _: broken) as other, replica(pool_of([one, other])) as it:
        end = time.monotonic() + seconds

        def client(_: int) -> list[str]:
            ids = []
            while time.monotonic() < end:
                stream, turn_id = post(it.proxy.origin, request)
                if r"{\"command\": \"ls\"}" not in stream or not stream.endswith("data: [DONE]\n\n"):
                    raise RuntimeError(f"a stream was not whole:\n{stream}")
                ids.append(turn_id)
            return ids

        with ThreadPoolExecutor(CLIENTS) as clients:
            results = clients.map(client, range(CLIENTS))
            for second in range(seconds):
                good = f'idle_timeout = "{100 + second}s"\n' + pool_of(random.sample([one, other], 2))
                it.file.write_text("[upstreams.s0]\nurl = " if second % 2 else good)
                it.process.send_signal(signal.SIGHUP)
                time.sleep(1)
            ids = {turn_id for own in results for turn_id in own}
        printed = subprocess.check_output([CORRIGO, "log", "--json", "--limit", str(2 * len(ids))], env=it.proxy.env)
        records = [json.loads(line) for line in printed.splitlines()]
        reloads = [it.count(f'corrigo_reloads_total.*"{outcome}"') for outcome in ("ok", "failed")]
    configs = {record["config"] for record in records}
    print(f"{len(ids)} whole streams and {len(records)} records under {len(configs)} configurations")
    print(f"{reloads[0]} reloads were taken and {reloads[1]} refused")
    return ids == {record["id"] for record in records} and sum(reloads) == seconds


def main() -> int:
    match sys.argv[1:]:
        case ["pool", model]:
            return 0 if pool(model) else 1
        case ["reload", *seconds]:
            return 0 if reload(int(seconds[0]) if seconds else 60) else 1
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
