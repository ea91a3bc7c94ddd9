// The turns that are under way, each of which can be cancelled.

/** @import { Flight } from "./types.js" */
import { json, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { action, failed, state, toast } from "./feedback.js";
import { APIS, duration, modelLabel, modelName, number, plural, size } from "./format.js";
import { href } from "./route.js";

const COLUMNS = ["Model", "API", "Running for", "Received", "Attempt"];
/** The oldest are shown, since those are the ones that hang. */
const MOST_ROWS = 200;
/** How long a row stays after its turn has ended, for a user who is reaching for the one below it. */
const LINGER_MILLISECONDS = 2000;

/**
 * @param {AbortSignal} signal
 * @returns {import("./app.js").View}
 */
export function flights(signal) {
  const title = h("h2");
  const body = h("tbody");
  const head = h(
    "tr",
    "",
    [...COLUMNS, h("span", "unseen", "Action")].map((column) => h("th", "", column)),
  );
  const busy = h("div", "", h("div", "heading", title), h("table", "card flights", h("thead", "", head), body));
  const idle = state("pulse", "No turn is in flight", h("p", "", "A turn is listed here from its request to its end."));
  const element = h("div", "page");
  /** @type {Map<string, ReturnType<typeof row>>} Rows change in place, so that a button stays under the pointer. */
  const rows = new Map();

  async function refresh() {
    /** @type {Flight[]} */
    const all = await json("flights", { signal });
    const shown = new Map(all.slice(0, MOST_ROWS).map((flight) => [flight.id, flight]));
    // No row may move while the user aims at a button.
    const isAiming = all.length > 0 && body.matches(":hover, :has(:focus-visible)");
    for (const [id, gone] of rows) {
      if (shown.has(id) || gone.end() < LINGER_MILLISECONDS || (isAiming && rows.size <= 2 * MOST_ROWS)) continue;
      gone.element.remove();
      rows.delete(id);
    }
    for (const [id, flight] of shown) {
      const entry = rows.get(id) ?? row(flight);
      if (!rows.has(id)) body.append(entry.element);
      rows.set(id, entry);
      entry.update(flight);
    }
    fill(title, `${plural(all.length, "turn")} in flight`, all.length > MOST_ROWS && `, the oldest ${MOST_ROWS} shown`);
    const content = rows.size ? busy : idle;
    if (!element.contains(content)) fill(element, content);
  }

  poll(signal, 500, refresh, (error) => fill(element, failed("The turns in flight could not be read", error)));
  return { element, show() {} };
}

/** @param {Flight} flight */
export function cancelButton({ id, model }) {
  const name = `turn ${id} of ${modelName(model)}`;
  const onclick = action(async () => {
    await json(`flights/${id}/cancel`, { method: "POST" });
    toast(`Cancelled ${name}`);
  });
  return h("button", { class: "danger", "aria-label": `Cancel ${name}`, "data-key": id, onclick }, "Cancel");
}

/**
 * What has come so far.
 * @param {Flight} flight
 */
export function progress({ bytes, call }) {
  return [bytes ? size(bytes) : "nothing yet", call && h("code", "muted", `writing ${call.tool}: ${size(call.bytes)}`)];
}

/** @param {Flight} flight */
function row(flight) {
  const { id, model, api } = flight;
  const [age, received, attempt, control] = [h("td"), h("td"), h("td"), h("td", "", cancelButton(flight))];
  const name = h("td", "", modelLabel(model), h("a", { href: href(`turns/${id}`) }, h("code", "muted", id)));
  const element = h("tr", "", name, h("td", "", APIS[api]), age, received, attempt, control);
  let endedAt = 0;
  return {
    element,

    /** @param {Flight} now */
    update(now) {
      age.textContent = duration(Math.max(0, Date.now() - Date.parse(now.time)));
      fill(received, progress(now));
      attempt.textContent = number(now.attempts);
    },

    /** Marks the turn as ended, and returns the milliseconds since that was first done. */
    end() {
      endedAt ||= Date.now();
      element.className = "ended";
      control.textContent = "Ended";
      return Date.now() - endedAt;
    },
  };
}
