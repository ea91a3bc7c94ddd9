// The token, the overview, turns in flight, and what holds on every view.

import assert from "node:assert/strict";
import { test } from "node:test";

import axe from "axe-core";

import { BROKEN, bash, setUp, shows } from "./support.js";

test("the token leaves the address, and the page survives a reload", async (t) => {
  const { page, open, origin } = await setUp(t);
  await open("turns?model=coder");
  await page.getByText("No turn matches").waitFor();
  assert.equal(page.url(), `${origin}/#/turns?model=coder`);
  await page.reload();
  await page.getByText("No turn matches").waitFor();
});

test("without the token the page asks for it, and then goes where the link pointed", async (t) => {
  const { page, play, origin, proxy } = await setUp(t);
  const id = await play([bash(BROKEN)]);
  assert.equal((await page.goto(`${origin}/#/turns/${id}`)).status(), 401);
  await page.getByText("The inspector needs its token").waitFor();
  await shows(page.locator(".problem"), [""]);
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByText("That token is not").waitFor();
  await page.getByLabel("Token").fill(` ${proxy().url} `);
  await page.keyboard.press("Enter");
  await shows(page.locator(".facts code"), [id]);
});

test("a wrong token in the address is named as such", async (t) => {
  const { page, origin } = await setUp(t);
  await page.goto(`${origin}/?token=wrong`);
  await page.getByText("That token is not").waitFor();
  assert.equal(page.url(), `${origin}/`);
});

test("a proxy that stops is reported, and after a restart the page says so and asks for the new token", async (t) => {
  const { page, open, proxy, restart } = await setUp(t);
  await open("turns");
  await shows(page.locator(".live"), ["Live"]);
  await proxy().stop();
  await page.locator("#offline").waitFor();
  await shows(page.locator(".live"), ["Offline"]);
  await restart();
  await shows(page.locator(".problem"), ["corrigo has restarted, and has a new token."]);
  assert.ok(await page.locator("#offline").isHidden());
});

test("a turn that is opened during an outage loads when corrigo is back", async (t) => {
  const { page, origin, play, proxy, restart } = await setUp(t, { env: { CORRIGO_ADMIN_TOKEN: "lasting" } });
  const id = await play([bash(BROKEN)]);
  await page.goto(`${origin}/?token=lasting#/turns`);
  await page.locator(".list li").waitFor();
  await proxy().stop();
  await page.locator(".list li a").click();
  await page.getByText("Waiting for corrigo").waitFor();
  await restart();
  await shows(page.locator(".facts code, .live"), ["Live", id]);
  await page.locator("#restarted").waitFor();
});

test("the empty overview gives the line for a harness, and fills by itself", async (t) => {
  const { page, open, play, proxy, copied } = await setUp(t);
  await open();
  await page.getByLabel("Copy the line for OpenAI clients").click();
  assert.equal(await copied(), `export OPENAI_BASE_URL=${proxy().baseUrl}`);

  await play([bash(BROKEN)], { model: "small" });
  for (const model of ["large", "large", "large"]) await play([{ content: "Done." }], { model });
  await shows(page.locator(".tile strong"), ["75%", "25%", "0%", "0%", "0%", "0%"]);
  await shows(page.locator(".model h3"), ["small", "large"]);
  await shows(page.locator(".legend"), ["100% repaired", "100% clean"]);
  await shows(page.locator(".columns > section > .ranking strong"), ["1 use"]);

  const chart = page.getByRole("slider", { name: "small" });
  for (let press = 0; press < 5; press++) await chart.press("ArrowLeft");
  assert.match(await chart.getAttribute("aria-valuetext"), /^0 turns at /);

  await page.locator(".ranking a", { hasText: "inner-quote" }).click();
  await shows(page.locator(".list .name"), ["small"]);
});

test("a turn in flight can be cancelled", async (t) => {
  const { page, open, ask } = await setUp(t);
  await open("flights");
  await page.getByText("No turn is in flight").waitFor();
  const response = await ask([{ content: "Let me see.", hang: true }], { model: "slow" });
  await shows(page.locator("#flying"), ["1"]);
  await page.getByRole("button", { name: `Cancel turn ${response.headers.get("x-corrigo-id")}` }).click();
  assert.match(await response.text(), /"error"/);
  await page.getByText("No turn is in flight").waitFor();
  await page.keyboard.press("2");
  await shows(page.locator(".list .badge"), ["cancelled"]);
  await page.keyboard.press("1");
  await shows(page.locator(".tile.cancelled strong"), ["100%"]);
});

test("no row moves under the pointer when an earlier turn ends, and the cancelled turn is named", async (t) => {
  const { page, open, ask } = await setUp(t);
  const turns = [];
  for (const model of ["first", "second", "third"]) turns.push(await ask([{ content: "Hm.", hang: true }], { model }));
  await open("flights");
  const box = await page.getByRole("button", { name: "of second" }).boundingBox();
  await page.mouse.move(box.x + box.width / 2, box.y + box.height / 2);
  await turns[0].body.cancel();
  await shows(page.locator(".ended .name"), ["first"]);
  // Away from the pointer, the row would have gone by now.
  await page.waitForTimeout(3000);
  await page.mouse.down();
  await page.mouse.up();
  await shows(page.locator("#toast"), [`Cancelled turn ${turns[1].headers.get("x-corrigo-id")} of second`]);
  assert.match(await turns[1].text(), /an operator cancelled/);
  await page.mouse.move(0, 0);
  await shows(page.locator(".flights .name"), ["third"]);
  await turns[2].body.cancel();
});

test("a turn in flight shows the call that is being written, and its link waits for its end", async (t) => {
  const { page, open, ask } = await setUp(t);
  const response = await ask([{ ...bash('{"command": "cat'), hang: true }]);
  await open("flights");
  await page.getByText("writing bash: 16 bytes").waitFor();
  await page.locator(".flights a").click();
  await page.getByText("This turn is still in flight").waitFor();
  await page.getByRole("button", { name: "Cancel turn" }).click();
  await shows(page.locator(".title h2"), ["An operator cancelled the turn"]);
  await response.text();
});

test("the overview names the hour from which it counts, and its lists start there too", async (t) => {
  const { page, open, play } = await setUp(t);
  await play([bash(BROKEN)]);
  await open("overview?since=1h");
  const [since] = /since .*\d\d:\d\d$/.exec(await page.locator(".heading h2").textContent());
  await page.locator("a.tile.repaired").click();
  await shows(page.locator("[name=since] :checked"), [since.replace("since", "Since")]);
  await shows(page.locator(".list .name"), ["coder"]);
});

test("the overview has the worst model first, a tile for cancelled turns, and counts the uses of a rule", async (t) => {
  const { page, open, play, ask } = await setUp(t);
  for (let turn = 0; turn < 3; turn++) await play([{ content: "Fine." }], { model: "busy" });
  await play([{ calls: [BROKEN, BROKEN.replace("Fix", "Test")].map((text) => ["bash", text]) }], { model: "sloppy" });
  await (await ask([{ content: "Wait.", hang: true }], { model: "busy" })).body.cancel();
  await open("overview");
  await shows(page.locator(".tile.cancelled strong"), ["20%"]);
  await shows(page.locator(".model h3"), ["sloppy", "busy"]);
  await shows(page.locator(".ranking strong"), ["2 uses"]);
});

test("two long paths show the ends in which they differ", async (t) => {
  const { page, open, play } = await setUp(t);
  const models = ["Q4_K_M", "Q8_0"].map((size) => `/models/${"snapshots/".repeat(14)}coder-${size}.gguf`);
  for (const model of models) await play([bash(BROKEN)], { model });
  const id = await play([bash(BROKEN)], { model: models[0] });
  for (const [route, count] of [
    ["overview", 2],
    [`turns/${id}`, 3],
  ]) {
    await open(route);
    const ends = page.locator(".name > :last-child");
    await ends.nth(count - 1).waitFor();
    const isWhole = (/** @type {Element} */ end) =>
      end.scrollWidth <= end.clientWidth &&
      end.getBoundingClientRect().right <= end.parentElement.getBoundingClientRect().right + 1;
    for (const end of await ends.all()) assert.ok(await end.evaluate(isWhole), route);
    assert.equal(new Set(await ends.allTextContents()).size, 2);
  }
});

test("the theme follows the system until it is chosen, and is then kept", async (t) => {
  const { page, open } = await setUp(t, { context: { colorScheme: "dark" } });
  const isDark = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)) < 128);
  await open();
  assert.ok(await isDark());
  await page.keyboard.press("t");
  await page.reload();
  assert.ok(!(await isDark()));
});

for (const [colorScheme, width] of [
  ["light", 1280],
  ["dark", 360],
]) {
  test(`each view passes axe and fits its window: ${colorScheme}, ${width} pixels`, async (t) => {
    const context = { colorScheme, viewport: { width, height: 2000 }, reducedMotion: "reduce" };
    const { page, open, play, ask } = await setUp(t, { context });
    const model = "a-model-with-a-long-name-".repeat(4);
    const views = [
      ["overview", ".plot"],
      [`turns/${await play([bash(BROKEN)], { model })}`, ".compare"],
      [`turns/${await play([bash('{"timeout": 1}')])}`, ".finding.refused"],
      [`turns/${await play([{ repeat: "And so on and on. " }])}`, ".finding.cut"],
      ["turns", ".list li"],
      ["flights", ".flights"],
    ];
    const hanging = await ask([{ content: "Wait.", hang: true }], { model });
    for (const [route, ready] of views) {
      await open(route);
      await page.locator(ready).first().waitFor();
      await page.evaluate(axe.source);
      const { violations } = await page.evaluate("axe.run()");
      assert.deepEqual(
        violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.target}`)),
        [],
        route,
      );
      const overflows = (/** @type {Element[]} */ all) => all.some((part) => part.scrollWidth > part.clientWidth);
      assert.ok(!(await page.locator("html, main, .turn, .list").evaluateAll(overflows)), route);
    }
    await hanging.body.cancel();
  });
}
