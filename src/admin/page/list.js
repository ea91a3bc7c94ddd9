// The live list of turns, the newest first.

/** @import { Page, TurnRecord } from "./types.js" */
import { connection, json, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { action, failed, state } from "./feedback.js";
import { badge, modelLabel, moment, number, plural, rulesOf, toolsOf } from "./format.js";
import { href } from "./route.js";

/** New turns push the oldest rows out past this many, so that a tab left open does not grow. */
const MOST_ROWS = 500;
const MOST_CHIPS = 3;

export class TurnList {
  #rows = h("ol", { "aria-label": "Turns", onkeydown: (event) => this.#arrow(event) });
  #notice = h("div");
  #older = h("button", { class: "older", hidden: true, onclick: action(() => this.#loadOlder()) }, "Older turns");
  #pause = h("button", { class: "live", "aria-keyshortcuts": "p", onclick: () => this.#setPaused(!this.#isPaused) });
  #isPaused = false;
  #isOffline = false;
  #polling = new AbortController();
  /** @type {string | undefined} The filters, as a query. */
  #query;
  #open = "";
  #signal;
  #onRecords;

  element = h("div", "list", this.#rows, this.#notice, this.#older);
  controls = h(
    "div",
    "controls",
    this.#stepper("k", "Previous turn", -1),
    this.#stepper("j", "Next turn", 1),
    this.#pause,
  );

  /**
   * @param {AbortSignal} signal Ends the list's life.
   * @param {(records: TurnRecord[]) => void} onRecords Gets the records that are added.
   */
  constructor(signal, onRecords) {
    this.#signal = signal;
    this.#onRecords = onRecords;
    signal.addEventListener("abort", () => this.#polling.abort());
    connection.addEventListener("online", () => this.#setOffline(false), { signal });
    connection.addEventListener("offline", () => this.#setOffline(true), { signal });
    this.#setPaused(false);
  }

  /**
   * @param {URLSearchParams} query
   * @param {string} open The id of the turn that is open, if one is.
   */
  show(query, open) {
    const closed = open ? undefined : this.#openLink();
    this.#open = open;
    this.#markOpen();
    closed?.focus();
    if (String(query) === this.#query || this.#signal.aborted) return;
    this.#query = String(query);
    this.#polling.abort();
    this.#polling = new AbortController();
    this.#rows.replaceChildren();
    this.#older.hidden = true;
    const report = (/** @type {unknown} */ error) => fill(this.#notice, failed("The turns could not be read", error));
    let isFirst = true;
    const refresh = async () => {
      await this.#loadNewer(isFirst);
      isFirst = false;
    };
    poll(this.#polling.signal, 1000, refresh, report);
  }

  /** @param {boolean} isFirst */
  async #loadNewer(isFirst) {
    const newest = this.#links()[0]?.dataset.seq;
    let page = await this.#fetch(newest ? `after=${newest}` : "");
    if (this.#isPaused && !isFirst) return this.#setPaused(true, page);
    // More came than one page holds: start again from the newest, rather than fall behind.
    const isBehind = newest && page.has_more;
    if (isBehind) page = await this.#fetch("");
    if (isBehind || !newest) {
      this.#rows.replaceChildren();
      this.#older.hidden = !page.has_more;
    }
    const most = Math.max(MOST_ROWS, this.#rows.childElementCount);
    this.#rows.prepend(...this.#draw(page, !isFirst));
    for (const row of [...this.#rows.children].slice(most)) {
      row.remove();
      this.#older.hidden = false;
    }
    this.#markOpen();
    if (this.#rows.childElementCount) this.#notice.replaceChildren();
    else if (isFirst || this.#notice.querySelector("[role=alert]")) fill(this.#notice, empty(Boolean(this.#query)));
  }

  async #loadOlder() {
    const oldest = this.#links().at(-1);
    const page = await this.#fetch(`before=${oldest?.dataset.seq}`);
    // A second press, or new turns, may have changed the list's end meanwhile.
    if (oldest !== this.#links().at(-1)) return;
    this.#rows.append(...this.#draw(page, false));
    this.#markOpen();
    this.#older.hidden = !page.has_more;
  }

  /**
   * @param {string} cursor
   * @returns {Promise<Page>}
   */
  #fetch(cursor) {
    return json(`turns?${cursor}&${this.#query}`, { signal: this.#polling.signal });
  }

  /**
   * @param {Page} page
   * @param {boolean} isFresh
   */
  #draw({ turns }, isFresh) {
    this.#onRecords(turns.map((turn) => turn.record));
    return turns.map(({ seq, record }) => {
      const attributes = {
        href: href(`turns/${record.id}`, new URLSearchParams(this.#query)),
        "data-id": record.id,
        "data-seq": String(seq),
      };
      return h("li", isFresh ? "fresh" : "", h("a", attributes, cells(record)));
    });
  }

  /**
   * @param {boolean} isPaused
   * @param {Page} [waiting] The turns that came during the pause.
   */
  #setPaused(isPaused, waiting) {
    this.#isPaused = isPaused;
    const count = waiting?.turns.length ? ` · ${number(waiting.turns.length)}${waiting.has_more ? "+" : ""} new` : "";
    this.#pause.classList.toggle("paused", isPaused);
    this.#pause.title = isPaused ? "Resume the list" : "Pause the list";
    this.#pause.textContent = this.#isOffline ? "Offline" : isPaused ? `Paused${count}` : "Live";
  }

  /** @param {boolean} isOffline */
  #setOffline(isOffline) {
    if (isOffline === this.#isOffline) return;
    this.#isOffline = this.#pause.classList.toggle("offline", isOffline);
    this.#setPaused(this.#isPaused);
  }

  /** While a turn is open, the tab key passes over the other rows, on its way to that turn. */
  #markOpen() {
    const open = this.#openLink();
    for (const link of this.#links()) {
      link.ariaCurrent = link === open ? "true" : null;
      link.tabIndex = open && link !== open ? -1 : 0;
    }
  }

  /**
   * @param {string} key
   * @param {string} label
   * @param {number} offset
   */
  #stepper(key, label, offset) {
    const attributes = { class: "quiet", title: label, "aria-label": label, "aria-keyshortcuts": key };
    return h("button", { ...attributes, onclick: action(() => this.#move(offset)) }, offset < 0 ? "↑" : "↓");
  }

  /** @param {KeyboardEvent} event */
  #arrow(event) {
    const offset = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!offset) return;
    event.preventDefault();
    action(() => this.#move(offset))();
  }

  /**
   * Opens a neighbour of the row that has the focus or is open.
   * @param {number} offset
   */
  async #move(offset) {
    const from = this.#links().find((link) => link === document.activeElement) ?? this.#openLink();
    if (offset > 0 && from === this.#links().at(-1) && !this.#older.hidden) await this.#loadOlder();
    const links = this.#links();
    const to = links[from ? links.indexOf(from) + offset : 0];
    if (!to) return;
    to.focus();
    // Stepping through turns leaves one entry in the history.
    if (this.#open) location.replace(to.href);
    else to.click();
  }

  #links() {
    return [...this.#rows.querySelectorAll("a")];
  }

  #openLink() {
    return this.#links().find((link) => link.dataset.id === this.#open);
  }
}

/** @param {TurnRecord} record */
function cells(record) {
  const { attempts } = record;
  const ownTools = new Set(record.own_calls?.map(({ name }) => name));
  // A report has a note of its own.
  ownTools.delete("report_problem");
  const rules = [...ownTools, ...rulesOf(record)];
  const failure = attempts.find(({ end }) => end !== "complete" && end !== "round");
  return [
    badge(record.outcome),
    modelLabel(record.model),
    h("span", "findings", [
      ...rules.slice(0, MOST_CHIPS).map((rule) => h("code", "chip", rule)),
      rules.length > MOST_CHIPS && h("span", "muted", `+${rules.length - MOST_CHIPS}`),
      !rules.length && h("span", "muted", failure ? gist(failure) : (record.cause ?? "unchanged")),
      attempts.length > 1 && h("span", "muted", plural(attempts.length, "attempt")),
      record.client && h("span", "muted", `by ${record.client}`),
    ]),
    h("code", "tools muted", toolsOf(record).join(", ")),
    h("time", { class: "muted", datetime: record.time }, moment(record.time)),
  ];
}

/** @param {import("./types.js").Attempt} attempt */
function gist({ upstream, cause, end, status = 0 }) {
  return `${upstream}: ${cause ?? end}${status ? ` (${status})` : ""}`;
}

/** @param {boolean} isFiltered */
function empty(isFiltered) {
  const why = h("p", "", "Clean turns are counted in the overview. Each other turn appears here as it ends.");
  if (!isFiltered) return state("check", "Nothing has needed repair", why);
  const exact = h("p", "", "Each filter matches a whole name.");
  return state("search", "No turn matches", exact, h("a", { href: href("turns") }, "Clear the filters"));
}
