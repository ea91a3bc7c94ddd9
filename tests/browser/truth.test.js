// Replays and cases of turns that were not captured, and what is shown of a turn after the rules have changed.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { BINARY, BROKEN, NO_RM, REPORT, bash, setUp, shows } from "./support.js";

const SOUND = '{"command": "ls"}';
const LEAKED = `<tool_call>\n{"name": "bash", "arguments": ${SOUND}}\n</tool_call>`;
const SAME = "the client would get the same";
const INCOMPARABLE = "cannot be compared";

test("a replay of several attempts shows what its verdict says, or gives none", async (t) => {
  const { page, open, play, ask } = await setUp(t);
  const cancelled = async () => {
    const response = await ask([{ content: "Let me see.", hang: true }]);
    await open("flights");
    await page.getByRole("button", { name: "Cancel turn" }).click();
    await response.text();
    return response.headers.get("x-corrigo-id");
  };
  for (const [name, turn, verdict] of [
    ["re-ask", () => play([bash('{"timeout": 5}'), bash(SOUND)]), SAME],
    ["loop", () => play([{ reasoning: "Wait, let me think again. ".repeat(900) }, bash(SOUND)]), /the same|cannot be/],
    ["dropped connection", () => play([{ reasoning: "Hm.", drop: true }, bash(SOUND)]), SAME],
    ["401", () => play([{ status: 401, message: "bad key" }]), SAME],
    ["cancel", cancelled, INCOMPARABLE],
  ]) {
    const id = await turn();
    await open(`turns/${id}`);
    await shows(page.locator(".facts code"), [id]);
    const result = () => page.locator(".title .badge, .received :is(.block:not(.message), .end)").allTextContents();
    const recorded = await result();
    await page.keyboard.press("r");
    assert.match(await page.locator(".notice p").textContent(), new RegExp(verdict), name);
    assert.deepEqual(await result(), recorded, name);
  }
});

test("a replay under other settings says that the client would get something else", async (t) => {
  const { page, open, play } = await setUp(t);
  const headers = { "x-corrigo-set": "inner-quote=off" };
  await open(`turns/${await play([bash(BROKEN), bash(SOUND)], { headers })}`);
  await shows(page.locator(".received .text"), [SOUND]);
  await page.keyboard.press("r");
  await page.getByText("the client would get something else").waitFor();
  assert.match(await page.locator(".received .text").textContent(), /Fix the parser/);
});

test("rounds and denials replay the same, and their case names the settings that it needs", async (t) => {
  const { page, open, play, copied, configure, directory } = await setUp(t);
  const file = await configure(`feedback = true\n${NO_RM}`);
  const removal = bash('{"command": "rm -r data"}');
  for (const [answers, name] of [
    [[{ content: "Hm.", ...REPORT }, bash(SOUND)], "report_problem"],
    [[REPORT, bash(BROKEN)], "inner-quote"],
    [[removal, bash(SOUND)], "no-rm"],
    [[removal], "no-rm"],
  ]) {
    const id = await play(answers);
    await open(`turns/${id}`);
    await shows(page.locator(".facts code"), [id]);
    await page.keyboard.press("c");
    const line = await copied();
    assert.match(line, new RegExp(`reports/${name}.*without the turn's settings`));
    writeFileSync(join(directory, "case.jsonl"), line);
    execFileSync(BINARY, ["replay", "--config", file, "case.jsonl"], { cwd: directory, stdio: "pipe" });
    await page.keyboard.press("r");
    await page.getByText(SAME).waitFor();
  }
});

test("a replay that would make a further attempt gives no verdict, and a mend is left out of a case", async (t) => {
  const { page, open, play, copied } = await setUp(t);
  await open(`turns/${await play([bash('{"timeout": 5}')], { headers: { "x-corrigo-set": "attempts=1" } })}`);
  await page.getByRole("button", { name: "Replay" }).click();
  await page.getByText("would make a further attempt").waitFor();

  const rejection = { status: 400, message: "Unsupported parameter: 'store'" };
  const id = await play([rejection, bash(BROKEN)], { more: { store: false } });
  await open(`turns/${id}`);
  await shows(page.locator(".facts code"), [id]);
  await page.keyboard.press("c");
  assert.match(await copied(), /reports\/inner-quote.*its request was mended/);
  await page.keyboard.press("r");
  await page.getByText(INCOMPARABLE).waitFor();
});

test("a case holds its turn's defect, and passes replay", async (t) => {
  const { page, open, play, copied, directory } = await setUp(t);
  for (const [answers, badge, defect] of [
    [[{ reasoning: `I could write\n${LEAKED}\nand I will.`, ...bash(SOUND) }], "clean", /<tool_call>/],
    [[{ content: "Listing.", ...bash(SOUND), firstIndex: 3 }], "repaired", /"frames":.*Listing\..*"index":3/],
    [[{ status: 503 }], "error", /"frames":.*overloaded.*"status":503/],
    [[bash('{"timeout": 5}'), bash(SOUND)], "repaired", /timeout.*"later":.*ls/],
  ]) {
    const id = await play(answers);
    await open(`turns/${id}`);
    await shows(page.locator(".facts code, .title .badge"), [badge, id]);
    await page.keyboard.press("c");
    const line = await copied();
    assert.match(line, defect);
    assert.doesNotMatch(line, /plays otherwise/);
    writeFileSync(join(directory, "case.jsonl"), line);
    execFileSync(BINARY, ["replay", "case.jsonl"], { cwd: directory, stdio: "pipe" });
  }
});

test("a captured turn is shown as it happened, whatever the rules are now", async (t) => {
  const { page, open, play, restart } = await setUp(t, { flags: ["--capture"] });
  const call = "<tool_call>\n<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>";
  const [id, failed] = [await play([{ content: call }]), await play([{ status: 429, message: "slow down" }])];
  await restart(["--rules-off", "qwen-xml"]);
  await open(`turns/${id}`);
  await shows(page.locator(".sent del"), [call]);
  await shows(page.locator(".received .caption code, .finding .chip"), ["bash", "qwen-xml"]);
  await page.keyboard.press("r");
  await page.getByText("the client would get something else").waitFor();
  await shows(page.locator(".received .text"), [call]);

  await open(`turns/${failed}`);
  await shows(page.locator(".sent .message"), ["slow down"]);
});
