// The list: live updates, filters, paging and the keyboard.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { BROKEN, bash, setUp, shows } from "./support.js";

test("new turns arrive by themselves, and wait while the list is paused", async (t) => {
  const { page, open, play } = await setUp(t);
  const names = page.locator(".list .name");
  await open("turns");
  await page.getByText("Nothing has needed repair").waitFor();
  await play([bash(BROKEN)], { model: "first" });
  await shows(names, ["first"]);

  await page.keyboard.press("p");
  await play([bash(BROKEN)], { model: "second" });
  await shows(page.locator(".live"), ["Paused · 1 new"]);
  await shows(names, ["first"]);
  await page.keyboard.press("p");
  await shows(names, ["second", "first"]);
});

test("filters live in the address", async (t) => {
  const { page, open, play, origin } = await setUp(t);
  const names = page.locator(".list .name");
  await play([bash(BROKEN)], { model: "org/a&b #1" });
  await play([{ calls: [["shell", '{"command": "ls", "timeout": "5"}']] }], { model: "typed", tool: "shell" });
  await play([{ status: 503 }], { model: "down" });
  await open("turns");
  await shows(names, ["down", "typed", "org/a&b #1"]);

  await page.keyboard.press("/");
  await page.keyboard.type("org/a&b #1\n");
  await shows(names, ["org/a&b #1"]);
  await page.reload();
  await shows(names, ["org/a&b #1"]);
  assert.equal(await page.getByLabel("Model").inputValue(), "org/a&b #1");

  await page.getByRole("button", { name: "Clear" }).click();
  await shows(names, ["down", "typed", "org/a&b #1"]);
  await page.getByLabel("Outcome").selectOption("error");
  await shows(names, ["down"]);
  assert.equal(page.url(), `${origin}/#/turns?outcome=error`);
  await page.goBack();
  await shows(names, ["down", "typed", "org/a&b #1"]);

  await open("turns?tool=shell");
  await shows(names, ["typed"]);
  await open("turns?since=never");
  await page.getByText("Bad `since`").waitFor();
});

test("the keyboard moves through turns, past the end of a page too", async (t) => {
  const { page, open, play, origin } = await setUp(t);
  const ids = [];
  for (let count = 0; count < 101; count++) ids.unshift(await play([bash(BROKEN)]));
  const opens = async (/** @type {string} */ key, /** @type {number} */ index) => {
    await page.keyboard.press(key);
    await shows(page.locator(".facts code"), [ids[index]]);
  };
  await open("turns?model=coder");
  await page.getByText("Older turns").waitFor();
  await opens("j", 0);
  await opens("ArrowDown", 1);
  await opens("k", 0);
  assert.equal(page.url(), `${origin}/#/turns/${ids[0]}?model=coder`);

  await page.locator(".list li a").last().focus();
  await opens("Enter", 99);
  await opens("j", 100);
  await page.keyboard.press("Escape");
  await page.locator(".turn").waitFor({ state: "hidden" });
  assert.equal(await page.locator(":focus").getAttribute("data-id"), ids[100]);

  await page.keyboard.press("?");
  await page.getByRole("dialog", { name: "Keyboard shortcuts" }).waitFor();
});

test("a turn's client and session lead to their other turns, and the overview ranks clients", async (t) => {
  const { page, open, play, directory, restart } = await setUp(t, { env: { ANA: "key-a", BO: "key-b" } });
  const file = join(directory, "team.toml");
  writeFileSync(file, "[clients.ana]\ntoken_env = 'ANA'\n[clients.bo]\ntoken_env = 'BO'");
  await restart(["--config", file]);
  const names = page.locator(".list .name");
  const by = (/** @type {string} */ key, /** @type {string} */ session) => ({
    "x-api-key": key,
    "session-id": session,
  });
  const id = await play([bash(BROKEN)], { model: "first", headers: by("key-a", "<b>&1") });
  await play([bash(BROKEN)], { model: "second", headers: by("key-a", "2") });
  await play([bash(BROKEN)], { model: "third", headers: by("key-b", "<b>&1") });

  await open(`turns/${id}`);
  await page.locator(".facts").getByRole("link", { name: "<b>&1" }).click();
  await shows(names, ["third", "first"]);
  assert.equal(await page.getByLabel("Session").inputValue(), "<b>&1");
  await open(`turns/${id}`);
  await page.locator(".facts").getByRole("link", { name: "ana" }).click();
  await shows(names, ["second", "first"]);

  await open("overview");
  await shows(page.locator(".clients .name"), ["ana", "bo"]);
  await shows(page.locator(".heading h2"), ["3 turns from 3 models"]);
  await page.locator(".clients a").last().click();
  await shows(page.locator(".heading h2"), ["1 turn from 1 model, by bo"]);
  await page.locator("a.tile.repaired").click();
  await shows(names, ["third"]);
});

test("the page keys scroll the open turn, which is the next stop of the tab key", async (t) => {
  const { page, open, play } = await setUp(t, { flags: ["--loops", "off"] });
  for (let count = 0; count < 40; count++) await play([{ content: "A line.\n".repeat(100), ...bash(BROKEN) }]);
  await open();
  await page.locator(".tiles").waitFor();
  await page.keyboard.press("2");
  await page.locator(".list li").first().waitFor();
  await page.keyboard.press("j");
  await page.locator(".compare").waitFor();
  await page.keyboard.press("PageDown");
  const scrolled = await page.locator(".list, .turn").evaluateAll((parts) => parts.map((part) => part.scrollTop > 0));
  assert.deepEqual(scrolled, [false, true]);
  await page.keyboard.press("Tab");
  assert.equal(await page.locator(".turn :focus").count(), 1);
});

test("half a filter is dropped when the user goes back", async (t) => {
  const { page, open, play, origin } = await setUp(t);
  await play([bash(BROKEN)]);
  await open("overview");
  await page.getByRole("link", { name: "Turns", exact: true }).click();
  await page.getByLabel("Model").pressSequentially("cod");
  await page.goBack();
  await page.locator(".tiles").waitFor();
  assert.equal(page.url(), `${origin}/#/overview`);
});

test("a filter takes brackets, a rule with its stage, and the lack of a model", async (t) => {
  const { page, open, play } = await setUp(t);
  const names = page.locator(".list .name");
  await play([bash(BROKEN)], { model: "sonnet[1m]" });
  for (const model of ["sonnet1", ""]) await play([bash('{"command": "ls",}')], { model });
  for (const [label, text, expected] of [
    ["Model", "sonnet[1m]", "sonnet[1m]"],
    ["Model", "(no model)", "(no model)"],
    ["Rule", "json/inner-quote", "sonnet[1m]"],
  ]) {
    await open("turns");
    await shows(names, ["(no model)", "sonnet1", "sonnet[1m]"]);
    await page.getByLabel(label).fill(text);
    await page.keyboard.press("Enter");
    await shows(names, [expected]);
  }
});
