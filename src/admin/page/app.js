// The frame: the token, the choice of view, the theme and the keyboard.

import { catalog, connection, json, poll } from "./api.js";
import { fill, fixture, h } from "./dom.js";
import { failed } from "./feedback.js";
import { flights } from "./flights.js";
import { gate } from "./gate.js";
import { overview } from "./overview.js";
import { current } from "./route.js";
import { turns } from "./turns.js";

/**
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {(route: import("./route.js").Route) => void} show Called at first, and when the address changes.
 */

/** @type {Record<string, {title: string, open: (signal: AbortSignal) => View}>} */
const VIEWS = {
  overview: { title: "Overview", open: overview },
  turns: { title: "Turns", open: turns },
  flights: { title: "In flight", open: flights },
};

const main = fixture("#main", HTMLElement);
const nav = fixture("#views", HTMLElement);
const offline = fixture("#offline", HTMLElement);
const restarted = fixture("#restarted", HTMLElement);

/** Lasts while the token is accepted. */
let session = new AbortController();
/** @type {{name: string, view: View, life: AbortController} | undefined} */
let shown;
/** @type {import("./gate.js").Refusal} What it means if the token is not accepted. */
let refusal = new URLSearchParams(location.search).has("token") ? "wrong" : "none";

history.replaceState(null, "", location.pathname + location.hash);
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
fixture("#theme", HTMLElement).addEventListener("click", switchTheme);
fixture("#help", HTMLElement).addEventListener("click", () => fixture("#keys", HTMLDialogElement).showModal());
document.addEventListener("keydown", pressShortcut);
connection.addEventListener("online", () => (offline.hidden = true));
connection.addEventListener("offline", () => (offline.hidden = false));
connection.addEventListener("restarted", () => (refusal = "restarted"));
start();

async function start() {
  session = new AbortController();
  const { signal } = session;
  connection.addEventListener("locked", lock, { signal });
  try {
    await catalog.load(signal);
  } catch (error) {
    if (!signal.aborted) fill(main, failed("The inspector could not start", error));
    return;
  }
  nav.hidden = false;
  window.addEventListener("hashchange", navigate, { signal });
  connection.addEventListener("restarted", reopen, { signal });
  navigate();
  restarted.hidden = refusal !== "restarted";
  refusal = "none";
  const flying = fixture("#flying", HTMLElement);
  poll(signal, 2000, async () => fill(flying, String((await json("flights", { signal })).length || "")));
}

/** The new process may have other rules, and with no journal on disk its records are numbered anew. */
function reopen() {
  close();
  start();
}

function close() {
  session.abort();
  shown?.life.abort();
  shown = undefined;
}

function lock() {
  close();
  nav.hidden = restarted.hidden = true;
  document.title = "corrigo";
  fill(main, h("h1", "unseen", "Inspector"), gate(refusal, start));
  main.querySelector("input")?.focus();
}

function navigate() {
  const route = current();
  restarted.hidden = true;
  if (shown?.name !== route.view) {
    const { title, open } = VIEWS[route.view];
    shown?.life.abort();
    const life = new AbortController();
    shown = { name: route.view, view: open(life.signal), life };
    document.title = `${title} · corrigo`;
    fill(main, h("h1", "unseen", title), shown.view.element);
    for (const link of nav.querySelectorAll("a")) link.ariaCurrent = link.hash === `#/${route.view}` ? "page" : null;
  }
  shown.view.show(route);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}

/**
 * A key works the control that declares it in `aria-keyshortcuts`.
 * @param {KeyboardEvent} event
 */
function pressShortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (!(control instanceof HTMLElement)) return;
  event.preventDefault();
  if (control instanceof HTMLInputElement) control.focus();
  else control.click();
}
