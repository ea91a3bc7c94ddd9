// One turn: its marks, findings, timeline and actions.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { BINARY, BROKEN, NO_RM, REPORT, bash, setUp, shows } from "./support.js";

test("each edit is marked in place, with its rule, cause and re-check", async (t) => {
  const { page, open, play } = await setUp(t);
  const sent = '{"command": "echo é😀 "hi" >\tout\nls",}';
  await open(`turns/${await play([bash(sent)])}`);
  await shows(page.locator(".sent .text"), [sent]);
  await shows(page.locator(".received .text"), ['{"command": "echo é😀 \\"hi\\" >\\tout\\nls"}']);
  await shows(page.locator(".sent del"), ["\t", "\n", ","]);
  await shows(page.locator(".received ins"), ["\\", "\\", "\\t", "\\n"]);
  assert.equal(await page.locator(".sent .caret").count(), 2);
  assert.equal(await page.locator(".sent :is(.tab, .newline)").count(), 2);
  const finding = await page.locator(".finding").textContent();
  assert.match(finding, /Cause.*line 1 column.*inner-quote.*at bytes 25, 28.*Passed.*fits the tool's schema/);

  await page.locator(".rule", { hasText: "inner-quote" }).hover();
  assert.equal(await page.locator(".lit").count(), 4);
});

test("think markup and a leaked call are marked by their byte offsets", async (t) => {
  const { page, open, play } = await setUp(t);
  const call = '<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>';
  await open(`turns/${await play([{ content: `<think>Größe 😀 前</think>Voilà.\n${call}` }])}`);
  await shows(page.locator(".sent del"), ["<think>", "</think>", call]);
  await shows(page.locator(".received .origin"), ["moved from the content", "read from the text"]);
});

test("a text that two stages changed has the marks of both on each side, and a name is marked too", async (t) => {
  const { page, open, play } = await setUp(t);
  await open(`turns/${await play([{ calls: [["Bash", '{"command": "echo "hi" now", "timeout": "5",}']] }])}`);
  await shows(page.locator(".compare .caption :is(del, ins)"), ["Bash", "bash"]);
  await shows(page.locator(".sent .text del"), ['"5"', ","]);
  await shows(page.locator(".received .text ins"), ["\\", "\\", "5"]);
});

test("a refusal gives its reason and both readings, and no re-check", async (t) => {
  const { page, open, play } = await setUp(t, { flags: ["--attempts", "1"] });
  await open(`turns/${await play([bash('{"command": "cd C:\\Projects\\app\\nmake"}')])}`);
  await shows(page.locator(".finding.refused dt"), ["Cause", "Reason", "Reading 1", "Reading 2"]);
  const readings = (await page.locator(".finding .text").allTextContents()).slice(-2);
  const commands = readings.map((reading) => JSON.parse(reading).command);
  assert.deepEqual(commands.sort(), ["cd C:\\Projects\\app\nmake", "cd C:\\Projects\\app\\nmake"]);
  await shows(page.locator(".received .end"), []);
});

test("a re-ask shows both attempts, and the policy between them", async (t) => {
  const { page, open, play } = await setUp(t);
  await open(`turns/${await play([bash('{"timeout": 5}'), bash('{"command": "ls"}')])}`);
  await shows(page.locator(".sent .text"), ['{"timeout": 5}', '{"command": "ls"}']);
  await shows(page.locator(".received .text"), ['{"command": "ls"}']);
  assert.equal(await page.locator(".timeline li").count(), 2);
  assert.match(await page.locator(".timeline li").first().textContent(), /re-ask The model is told what was wrong/);
});

test("a mended request shows the provider's error, the rule and the paths", async (t) => {
  const { page, open, play } = await setUp(t);
  const message = "Unsupported parameter: 'store'";
  await open(`turns/${await play([{ status: 400, message }, { content: "Done." }], { more: { store: false } })}`);
  await shows(page.locator(".title h2, .finding :is(.cause, .chip)"), ["Mended the request", message, "hint", "store"]);
  assert.match(await page.locator(".finding").textContent(), /Passed.*accepted the mended request/);
});

test("prompted tools and a nudge say what was done", async (t) => {
  const { page, open, play } = await setUp(t);
  const call = '<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>';
  await open(`turns/${await play([{ status: 400, message: "m does not support tools" }, { content: call }])}`);
  const prompted = "Put the tools in the prompt";
  await shows(page.locator(".title h2, .finding h4"), [
    prompted,
    prompted,
    "Read a call from the text, as the prompt asked",
  ]);
  await shows(page.locator(".sent del"), [call]);

  const answers = [{ content: "Let me list the files:" }, bash('{"command": "ls"}')];
  await open(`turns/${await play(answers, { model: "another" })}`);
  await shows(page.locator(".title h2, .finding .chip"), ["Mended a missing call", "announced-call"]);
});

test("a failed turn says why, without the key that the provider repeats", async (t) => {
  const { page, open, play } = await setUp(t);
  const headers = { authorization: "Bearer sk-made-up-key" };
  await open(`turns/${await play([{ status: 401, message: "Incorrect key sk-made-up-key" }], { headers })}`);
  await shows(page.locator(".title h2, .sent .message"), [
    "The upstream did not accept the key",
    "Incorrect key [key]",
  ]);
  assert.doesNotMatch(await page.locator("main").textContent(), /made-up/);
});

test("a failover names both upstreams, and a later turn says why it passed one over", async (t) => {
  const { page, open, play, configure, upstream } = await setUp(t);
  const sections = ["near", "far"].map((name) => `[upstreams.${name}]\nurl = "${upstream}"`);
  await configure([...sections, '[models.coder]\nupstreams = ["near", "far"]'].join("\n"));
  await open(`turns/${await play([{ status: 503 }, { content: "Done." }])}`);
  await shows(page.locator(".title h2"), ["Failed over from near to far"]);
  await open(`turns/${await play([bash(BROKEN)])}`);
  await shows(page.locator(".chosen"), ["chosen since an earlier upstream was resting after a failure"]);
});

test("a denial names its rule and its tool, and what the client got instead", async (t) => {
  const { page, open, play, configure } = await setUp(t);
  await configure(NO_RM);
  await open(`turns/${await play([bash('{"command": "rm -r data"}'), bash('{"command": "ls"}')])}`);
  await shows(page.locator(".title h2, .received .text, .finding .chip"), [
    "Denied bash",
    '{"command": "ls"}',
    "no-rm",
  ]);
  await shows(page.locator(".sent :is(.fate, .end), .finding .about"), [
    "held back",
    "Made a call that the policy denies",
    "Nothing is deleted here.",
  ]);
  await open("overview");
  await shows(page.locator(".ranking a > span:first-child"), ["no-rmpolicy"]);
});

test("calls to corrigo's own tools show their result, and a round is no failure", async (t) => {
  const { page, open, play, configure } = await setUp(t);
  await configure('feedback = true\nread_back = true\ntools_keep = ["read"]');
  const summary = page.locator(".title h2, .finding h4");
  await open(`turns/${await play([REPORT, { content: "Done." }])}`);
  await shows(summary, ["Took a report of a problem", "Took a report of a problem"]);
  await shows(page.locator(".sent :is(.fate, .result .text)"), ["corrigo's own tool", "Noted."]);
  assert.match(await page.locator(".finding").textContent(), /bash.*nothing vouches for it: "Which shell\?"/);
  assert.equal(await page.locator(".turn .error").count(), 0);

  const wrapped = '{"name": "bash", "arguments": {"command": "ls"}}';
  await open(
    `turns/${await play([{ calls: [["describe_tool", '{"name": "bash"}']] }, { calls: [["use_tool", wrapped]] }])}`,
  );
  const unwrapped = "Unwrapped a call to a hidden tool";
  await shows(summary, [unwrapped, "Described a hidden tool", unwrapped]);
  assert.match(await page.locator(".sent .result").textContent(), /"timeout"/);
  await shows(page.locator(".list li:first-child .chip"), ["describe_tool", "use_tool"]);

  await open(
    `turns/${await play([
      {
        calls: [
          ["read_result", '{"call_id": "c0"}'],
          ["bash", '{"command": "ls"}'],
        ],
      },
    ])}`,
  );
  await shows(summary, Array(2).fill("Dropped a call to corrigo's own tool"));
  await page.locator(".finding .chip").click();
  await shows(page.locator(".list .chip"), ["read_result"]);
});

test("a loop shows its unit once, the count and the cut", async (t) => {
  const { page, open, play } = await setUp(t);
  const repeat = "Each part needs the next, naïvely. ";
  await open(`turns/${await play([{ content: "Voilà:\n", repeat }])}`);
  const unit = await page.locator(".sent .unit").textContent();
  // The cycle may be found to start anywhere in the sentence.
  assert.ok(unit.length === repeat.length && repeat.repeat(2).includes(unit), unit);
  await shows(page.locator(".finding.cut .text"), [unit]);
  assert.match(await page.locator(".finding.cut").textContent(), /× \d+, of 36 bytes each.*At byte \d/);
  assert.match(await page.locator(".sent .fold").textContent(), /^\d+ more times$/);
});

test("markup in output, models and tools stays text on every view", async (t) => {
  const { page, open, play, ask } = await setUp(t);
  const markup = "<img src=/x onerror=alert(1)><b>bold</b></pre><script>alert(1)</script>";
  const names = { model: `m${markup}`, tool: `t${markup}` };
  const id = await play(
    [{ content: `${markup}\u202e\u001b`, calls: [[names.tool, `{"command": "${markup}",}`]] }],
    names,
  );
  const hanging = await ask([{ content: markup, hang: true }], names);
  for (const [route, place, texts] of [
    ["overview", ".model h3", [names.model]],
    ["flights", ".flights .name", [names.model]],
    ["turns", ".list :is(.name, .tools)", [names.model, names.tool]],
    [`turns/${id}`, ".received :is(.text, code)", [`${markup}U+202EU+001B`, names.tool, `{"command": "${markup}"}`]],
  ]) {
    await open(route);
    await shows(page.locator(place), texts);
    assert.equal(await page.locator("main :is(img, b, script)").count(), 0);
  }
  await page.getByText("Raw frames").click();
  await page.locator(".timeline .text", { hasText: "<b>bold</b>" }).waitFor();
  assert.equal(await page.locator("main :is(img, b, script)").count(), 0);
  await hanging.body.cancel();
});

test("a megabyte is folded, with one edit or with thousands", async (t) => {
  const { page, open, play } = await setUp(t, { flags: ["--loops", "off"] });
  const lines = Array.from({ length: 20_000 }, (_, line) => `echo line ${line} of a script that is rather long 😀`);
  const drawn = () => page.locator(".turn").evaluate((pane) => pane.textContent.length);
  for (const text of [`{"command": "${lines.join("; ")}",}`, `{"command": "${lines.join("\n")}"}`]) {
    await open(`turns/${await play([bash(text)])}`);
    await page.locator(".sent del").first().waitFor();
    const folded = await drawn();
    assert.ok(folded < 10_000, `${folded} characters are drawn`);
    await page.locator(".sent .fold").click();
    assert.ok((await drawn()) > folded + 15_000);
    const [start] = (await page.locator(".sent .text").textContent()).split(/[\d,]+ more /);
    assert.ok(text.startsWith(start.slice(0, 15_000)));
  }
});

test("a turn can be copied as a case, and a rule's setting turns it off", async (t) => {
  const { page, open, play, copied, directory, restart, origin } = await setUp(t, { flags: ["--capture"] });
  const id = await play([bash(BROKEN)]);
  await open(`turns/${id}`);
  await page.getByRole("button", { name: "Copy as case" }).click();
  const [file, config] = [join(directory, "case.jsonl"), join(directory, "off.toml")];
  writeFileSync(file, await copied());
  execFileSync(BINARY, ["replay", file], { cwd: directory, stdio: "pipe" });
  await page.getByLabel("Copy the link").click();
  assert.equal(await copied(), `${origin}/#/turns/${id}`);
  await page.keyboard.press("r");
  await page.getByText("Replayed under the current rules: the client would get the same.").waitFor();

  await page.getByLabel("Copy the setting that turns inner-quote off").click();
  writeFileSync(config, await copied());
  await restart(["--config", config]);
  await open(`turns/${id}`);
  await page.getByRole("button", { name: "Replay" }).click();
  await page.getByText("would make a further attempt").waitFor();
});

test("without a clipboard the text is offered", async (t) => {
  const { page, open, play } = await setUp(t);
  await page.addInitScript(() => delete Navigator.prototype.clipboard);
  await open(`turns/${await play([bash(BROKEN)])}`);
  await page.getByLabel("Copy the setting").click();
  assert.equal(await page.getByRole("textbox", { name: "Copy this text" }).inputValue(), 'rules_off = ["inner-quote"]');
});

test("a record whose words are gone keeps its rules and offsets", async (t) => {
  const { page, open, play, restart } = await setUp(t);
  const [id, clean] = [await play([bash(BROKEN)]), await play([{ content: "Done." }])];
  await restart();
  await open(`turns/${id}`);
  await page.getByText("no longer in memory").waitFor();
  assert.match(await page.locator(".finding").textContent(), /inner-quote.*at bytes 27, 42/);
  assert.ok(await page.getByRole("button", { name: "Replay" }).isDisabled());

  await open(`turns/${clean}`);
  await page.getByText("This turn cannot be shown").waitFor();
});
