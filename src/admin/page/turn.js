// One turn: its summary and actions, then the comparison, the findings and the timeline.

/** @import { TurnRecord, TurnView } from "./types.js" */
/** @import { Child, Icon } from "./dom.js" */
import { json, text } from "./api.js";
import { comparison } from "./compare.js";
import { fill, h, icon } from "./dom.js";
import { action, copy, failed } from "./feedback.js";
import { findings } from "./findings.js";
import { APIS, DEFECTS, badge, modelName, moment, plural, prose } from "./format.js";
import { markUp } from "./marks.js";
import { current, href } from "./route.js";
import { timeline } from "./timeline.js";

const LIST = new Intl.ListFormat("en-GB");

/**
 * @param {HTMLElement} pane
 * @param {string} id
 * @param {AbortSignal} signal
 */
export async function showTurn(pane, id, signal) {
  /** @type {TurnView} */
  let recorded;
  pane.ariaBusy = "true";
  try {
    recorded = await json(`turns/${id}`, { signal });
  } catch (error) {
    const why = h(
      "p",
      "aside",
      "A clean turn is only counted unless it is captured, and old records leave the journal.",
    );
    if (!signal.aborted) fill(pane, h("header", "", closeButton()), failed("This turn cannot be shown", error), why);
    return;
  } finally {
    if (!signal.aborted) pane.ariaBusy = null;
  }

  const replay = action(async () => {
    /** @type {TurnView} */
    const view = await json(`turns/${id}/replay`, { method: "POST" });
    const back = h("button", { onclick: () => draw(recorded, origin(recorded)) }, "Show the recorded turn");
    if (!signal.aborted) draw(view, notice("replay", `Replayed under the current rules: ${verdict(view)}`, back));
  });

  /**
   * @param {TurnView} view
   * @param {Child} banner
   */
  function draw(view, banner) {
    const marked = markUp(view);
    fill(pane, [
      header(view, replay),
      banner,
      view.received && comparison(view, marked),
      section("Findings", findings(view, marked.inPlace, pane)),
      section("Timeline", [timeline(view)]),
      section("Intent", intents(view)),
    ]);
  }

  draw(recorded, origin(recorded));
  pane.scrollTop = 0;
  // On a narrow window the turn takes the place of the list, which had the focus.
  if (document.activeElement === document.body) pane.focus();
}

/**
 * @param {TurnView} view
 * @param {() => void} replay
 */
function header({ record, source }, replay) {
  const { id, model } = record;
  const disabled = source === "record";
  const copyCase = action(async () => copy(`${await text(`turns/${id}/case`)}\n`, "the turn as a corpus case"));
  const copyLink = () => copy(new URL(href(`turns/${id}`), location.href).href, "the link");
  return h("header", "", [
    h("div", "title", badge(record.outcome), h("h2", "", headline(record))),
    closeButton(),
    h("p", "facts", [
      h("a", { href: href("turns", { model }) }, modelName(model)),
      h("span", "", APIS[record.api]),
      h("time", { datetime: record.time, title: record.time }, moment(record.time)),
      h("code", "", id),
      caller(record),
    ]),
    h("div", "actions", [
      h("button", { disabled, onclick: copyCase, "aria-keyshortcuts": "c" }, icon("copy"), "Copy as case"),
      h(
        "button",
        { disabled, onclick: replay, "aria-keyshortcuts": "r", "data-key": "replay" },
        icon("replay"),
        "Replay",
      ),
      h("button", { onclick: copyLink, "aria-label": "Copy the link", title: "Copy the link" }, icon("link")),
    ]),
  ]);
}

/**
 * Who asked. Each value leads to the other turns that have it.
 * @param {TurnRecord} record
 */
function caller({ client, session, request_id }) {
  return Object.entries({ client, session, request_id }).map(
    ([name, value]) =>
      value && h("span", "", `${name.replace("_", " ")} `, h("a", { href: href("turns", { [name]: value }) }, value)),
  );
}

function closeButton() {
  const onclick = () => (location.hash = href("turns", current().query));
  const attributes = { class: "quiet close", "aria-label": "Close the turn", "aria-keyshortcuts": "Escape", onclick };
  return h("button", attributes, icon("close"));
}

/** @param {TurnRecord} record */
function headline({ outcome, repairs, attempts }) {
  switch (outcome) {
    case "repaired": {
      if (attempts.length > 1) return `Recovered in ${plural(attempts.length, "attempt")}`;
      const defects = new Set(repairs.flatMap((repair) => DEFECTS[repair.stage] ?? []));
      return `Mended ${LIST.format(defects) || "the turn"}`;
    }
    case "refused":
      return "Left a defect rather than guess";
    case "cut":
      return "Cut off a loop";
    case "error":
      return "Ended in an error";
    case "cancelled":
      return "Stopped by the client or an operator";
    case "clean":
      return "Passed unchanged";
  }
}

/**
 * Says where the words come from, unless that is memory.
 * @param {TurnView} view
 */
function origin(view) {
  if (view.source === "capture") return notice("replay", `Played again from its capture: ${verdict(view)}`);
  const gone =
    "This turn's words are no longer in memory. Its record has the rules and offsets; `--capture` keeps the rest.";
  return view.source === "record" && notice("lock", gone);
}

/** @param {TurnView} view */
function verdict({ is_same }) {
  return is_same ? "the client would get the same." : "the client would get something else than it did.";
}

/**
 * @param {Icon} symbol
 * @param {string} message
 * @param {Child} [control]
 */
function notice(symbol, message, control) {
  return h("div", "notice", icon(symbol), h("p", { role: "status" }, prose(message)), control);
}

/** @param {TurnView} view */
function intents(view) {
  return view.intents.flatMap(({ tool, intent }) =>
    intent ? h("p", "card intent", h("code", "chip", tool), intent) : [],
  );
}

/**
 * @param {string} title
 * @param {HTMLElement[]} children
 */
function section(title, children) {
  return children.length > 0 && h("section", "", h("h3", "label", title), children);
}
