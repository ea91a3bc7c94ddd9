// The turns: the filters, the list, and beside it the turn that is open.

import { h } from "./dom.js";
import { filterBar } from "./filters.js";
import { TurnList } from "./list.js";
import { showTurn } from "./turn.js";

/** How much of its height a page key scrolls the turn by. */
const PAGE_SHARE = 0.875;

/**
 * @param {AbortSignal} signal
 * @returns {import("./app.js").View}
 */
export function turns(signal) {
  const filters = filterBar();
  const list = new TurnList(signal, filters.suggest);
  const pane = h("article", { class: "turn", "aria-label": "Turn", tabindex: "-1" });
  const element = h("div", "turns", h("div", "toolbar", filters.element, list.controls), list.element, pane);
  list.element.addEventListener("keydown", (event) => turnPage(event, pane));
  let reading = new AbortController();
  let open = "";
  return {
    element,
    show({ turn, query }) {
      element.classList.toggle("split", Boolean(turn));
      pane.hidden = !turn;
      filters.show(query);
      list.show(query, turn);
      if (turn === open) return;
      reading.abort();
      reading = new AbortController();
      if (turn) showTurn(pane, turn, AbortSignal.any([signal, reading.signal]));
      else pane.replaceChildren();
      open = turn;
    },
  };
}

/**
 * The list keeps the focus for its arrow keys, so it hands the page keys to the turn that is open.
 * @param {KeyboardEvent} event
 * @param {HTMLElement} pane
 */
function turnPage(event, pane) {
  const direction = { PageUp: -1, PageDown: 1 }[event.key];
  if (!direction || pane.hidden) return;
  event.preventDefault();
  pane.scrollBy({ top: direction * PAGE_SHARE * pane.clientHeight });
}
