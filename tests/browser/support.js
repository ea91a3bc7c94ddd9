// A real proxy, a scripted provider and a real Chromium, all on free loopback ports.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after, before } from "node:test";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

/** @import { TestContext } from "node:test" */
/** @import { Browser, BrowserContextOptions, Locator } from "playwright-core" */

/**
 * What the provider answers.
 * @typedef {object} Answer
 * @property {string} [reasoning]
 * @property {string} [content]
 * @property {[string, string][]} [calls]
 * @property {number} [firstIndex] The index of the first call, which should be 0.
 * @property {string} [repeat] Goes on until the proxy hangs up.
 * @property {boolean} [hang] Leaves the stream open.
 * @property {boolean} [drop] Closes the connection in mid-stream.
 * @property {number} [status] An error's status.
 * @property {string} [message] That error's message.
 */

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BINARY = resolve(ROOT, process.env.CORRIGO_BINARY ?? "target/debug/corrigo");

const SCHEMA = {
  type: "object",
  required: ["command"],
  properties: { command: { type: "string" }, timeout: { type: "integer" }, globs: { type: "array" } },
};

/** A call whose inner quotes are not escaped. */
export const BROKEN = '{"command": "git commit -m "Fix the parser" --quiet"}';

/** @param {string} text */
export const bash = (text) => /** @type {Answer} */ ({ calls: [["bash", text]] });

/** The model's complaint about the tool `bash`. */
export const REPORT = /** @type {Answer} */ ({
  calls: [["report_problem", '{"tool": "bash", "problem": "Which shell?"}']],
});

export const NO_RM = `[[policy]]
name = "no-rm"
tool = "bash"
when = { "/command" = "^rm" }
action = "deny"
reason = "Nothing is deleted here."`;

/** @type {Browser} */
let browser;

before(async () => {
  const candidates = (process.env.PATH ?? "").split(delimiter).map((directory) => join(directory, "chromium"));
  const executablePath = process.env.CHROMIUM ?? candidates.find((path) => existsSync(path));
  assert.ok(executablePath, "put chromium on PATH, or name it in CHROMIUM");
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
});
after(() => browser?.close());

/**
 * Starts a provider, a proxy and a tab. The test fails if the page throws or asks another origin for anything.
 * @param {TestContext} t
 * @param {{flags?: string[], env?: Record<string, string>, context?: BrowserContextOptions}} [options]
 */
export async function setUp(t, { flags = [], env = {}, context: contextOptions } = {}) {
  /** @type {Answer[]} */
  let script = [];
  const provider = createServer((request, response) => {
    request.resume().on("end", () => answer(script.length > 1 ? script.shift() : script[0], response));
  });
  await once(provider.listen(0, "127.0.0.1"), "listening");
  const directory = mkdtempSync(join(tmpdir(), "corrigo-browser-"));
  const upstream = `http://127.0.0.1:${provider.address().port}/v1`;
  const serve = [
    "serve",
    "--upstream",
    upstream,
    "--listen",
    "127.0.0.1:0",
    "--journal",
    join(directory, "journal.db"),
  ];
  let proxy = await launch([...serve, "--admin", "127.0.0.1:0", ...flags], directory, env);
  const { origin, host } = new URL(proxy.url);

  const permissions = ["clipboard-read", "clipboard-write"];
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, permissions, ...contextOptions });
  const page = await context.newPage();
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on(
    "console",
    (message) => /Content Security Policy|Trusted/.test(message.text()) && problems.push(message.text()),
  );
  page.on("request", (request) => new URL(request.url()).origin !== origin && problems.push(request.url()));
  t.after(async () => {
    await context.close();
    await proxy.stop();
    provider.close().closeAllConnections();
    rmSync(directory, { recursive: true });
    assert.deepEqual(problems, []);
  });

  /**
   * Sends a request whose attempts get `answers`, the last of them again and again.
   * @param {Answer[]} answers
   * @param {{model?: string, tool?: string, headers?: Record<string, string>, more?: object}} [names]
   */
  function ask(answers, { model = "coder", tool = "bash", headers = {}, more = {} } = {}) {
    script = [...answers];
    const tools = [{ type: "function", function: { name: tool, parameters: SCHEMA } }];
    const body = JSON.stringify({
      model,
      stream: true,
      tools,
      messages: [{ role: "user", content: "Go on." }],
      ...more,
    });
    return fetch(`${proxy.baseUrl}/chat/completions`, {
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body,
    });
  }

  /** Starts the proxy again, on the same journal and with a new token. @param {string[]} [newFlags] */
  async function restart(newFlags = flags) {
    await proxy.stop();
    proxy = await launch([...serve, "--admin", host, ...newFlags], directory, env);
  }

  return {
    restart,
    page,
    origin,
    directory,
    upstream,
    ask,
    proxy: () => proxy,

    /** Plays a whole turn, and returns its id. @type {(...all: Parameters<typeof ask>) => Promise<string>} */
    async play(answers, names) {
      const response = await ask(answers, names);
      await response.arrayBuffer();
      return response.headers.get("x-corrigo-id");
    },

    /** Opens the start-up URL. @param {string} [route] */
    open: (route = "") => page.goto(`${proxy.url}#/${route}`),

    /** Starts the proxy again with this configuration, and returns its file. @param {string} toml */
    async configure(toml) {
      const file = join(directory, "test.toml");
      writeFileSync(file, toml);
      await restart([...flags, "--config", file]);
      return file;
    },

    /** What the page has just copied. */
    async copied() {
      await page.locator("#toast", { hasText: "Copied" }).waitFor();
      return page.evaluate(() => (document.getElementById("toast").replaceChildren(), navigator.clipboard.readText()));
    },
  };
}

/**
 * Waits until the elements of `locator` have exactly these texts.
 * @param {Locator} locator
 * @param {string[]} expected
 */
export async function shows(locator, expected) {
  const deadline = Date.now() + 20_000;
  for (;;) {
    const texts = await locator.allTextContents();
    if (JSON.stringify(texts) === JSON.stringify(expected) || Date.now() > deadline)
      return assert.deepEqual(texts, expected);
    await locator.page().waitForTimeout(50);
  }
}

/**
 * @param {string[]} args
 * @param {string} cwd
 * @param {Record<string, string>} env
 */
async function launch(args, cwd, env) {
  const child = spawn(BINARY, args, { cwd, env: { NO_COLOR: "1", ...env }, stdio: ["ignore", "ignore", "pipe"] });
  const closed = once(child, "close");
  let said = "";
  for await (const line of createInterface(child.stderr)) {
    said += `${line}\n`;
    const url = /Inspector\s+(\S+)/.exec(line)?.[1];
    if (!url) continue;
    child.stderr.resume();
    return { url, baseUrl: /Base URL\s+(\S+)/.exec(said)[1], stop: () => (child.kill("SIGKILL"), closed) };
  }
  await closed;
  throw new Error(`corrigo did not start: ${said}`);
}

/**
 * @param {Answer} answer
 * @param {import("node:http").ServerResponse} response
 */
function answer({ reasoning, content, calls = [], firstIndex = 0, repeat, hang, drop, ...error }, response) {
  const { status, message = "overloaded" } = error;
  if (status) return response.writeHead(status, { "retry-after": "60" }).end(JSON.stringify({ error: { message } }));
  response.writeHead(200, { "content-type": "text/event-stream" });
  const send = (/** @type {object} */ delta, finish_reason = null) => {
    const chunk = {
      id: "c",
      object: "chat.completion.chunk",
      created: 1,
      model: "m",
      choices: [{ index: 0, delta, finish_reason }],
    };
    response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  };
  send({ role: "assistant", reasoning_content: reasoning });
  if (content) send({ content });
  for (const [position, [name, text]] of calls.entries()) {
    const index = firstIndex + position;
    send({ tool_calls: [{ index, id: `call_${index}`, type: "function", function: { name, arguments: text } }] });
  }
  if (repeat) for (let sent = 0; sent < 64_000; sent += repeat.length) send({ content: repeat });
  if (drop) return response.write("", () => response.destroy());
  if (hang || repeat) return;
  send({}, calls.length ? "tool_calls" : "stop");
  response.end("data: [DONE]\n\n");
}
