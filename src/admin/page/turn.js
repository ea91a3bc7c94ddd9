// One turn: its summary and actions, then the comparison, the findings and the timeline.

/** @import { Flight, TurnRecord, TurnView } from "./types.js" */
/** @import { Child, Icon } from "./dom.js" */
import { Failure, catalog, json, sleep, text } from "./api.js";
import { comparison } from "./compare.js";
import { fill, h, icon } from "./dom.js";
import { action, copy, failed, state } from "./feedback.js";
import { findings } from "./findings.js";
import { cancelButton, progress } from "./flights.js";
import { APIS, NOTES, OWN_TOOLS, badge, defectOf, modelName, moment, plural, prose } from "./format.js";
import { markUp } from "./marks.js";
import { current, href } from "./route.js";
import { timeline } from "./timeline.js";

const LIST = new Intl.ListFormat("en-GB");
const IN_FLIGHT = 409;
const INCOMPARABLE =
  "This turn cannot be compared: it depended on something that was not kept. `--capture` keeps all of a turn.";
const GOES_ON =
  "Under the current rules corrigo would make a further attempt, so the turns cannot be compared. " +
  "Shown is what the client would get if the provider repeated its last answer.";

/**
 * @param {HTMLElement} pane
 * @param {string} id
 * @param {AbortSignal} signal
 */
export async function showTurn(pane, id, signal) {
  pane.ariaBusy = "true";
  const recorded = await read(pane, id, signal);
  if (!recorded) return;

  const replay = action(async () => {
    /** @type {TurnView} */
    const view = await json(`turns/${id}/replay`, { method: "POST" });
    if (signal.aborted) return;
    if (view.is_same === null && !view.goes_on) return draw(recorded, notice("warning", INCOMPARABLE));
    const back = h("button", { onclick: () => draw(recorded, origin(recorded)) }, "Show the recorded turn");
    if (view.goes_on) return draw(view, notice("replay", GOES_ON, back));
    const verdict = view.is_same ? "the same" : "something else than it did";
    draw(view, notice("replay", `Replayed under the current rules: the client would get ${verdict}.`, back));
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
 * Waits for the turn while it is in flight or corrigo is down, and says so in `pane`, as it does of a failure.
 * @param {HTMLElement} pane
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<TurnView | undefined>}
 */
async function read(pane, id, signal) {
  const say = (/** @type {Child[]} */ ...content) =>
    signal.aborted || fill(pane, h("header", "", closeButton()), content);
  for (; !signal.aborted; await sleep(1000)) {
    try {
      return await json(`turns/${id}`, { signal });
    } catch (error) {
      const status = error instanceof Failure ? error.status : undefined;
      if (status === IN_FLIGHT) {
        say(await inFlight(id));
      } else if (status === 0) {
        say(state("pulse", "Waiting for corrigo", h("p", "", "The turn is shown when it answers again.")));
      } else {
        const why = "A clean turn is only counted unless it is captured, and old records leave the journal.";
        return void say(failed("This turn cannot be shown", error), h("p", "aside", why));
      }
    } finally {
      if (!signal.aborted) pane.ariaBusy = null;
    }
  }
}

/** @param {string} id */
async function inFlight(id) {
  /** @type {Flight[]} */
  const flights = await json("flights").catch(() => []);
  const flight = flights.find((flight) => flight.id === id);
  return state("pulse", "This turn is still in flight", [
    flight && h("p", "facts", h("span", "", modelName(flight.model)), progress(flight)),
    h("p", "", "It is shown here when it ends."),
    flight && cancelButton(flight),
  ]);
}

/**
 * @param {TurnView} view
 * @param {() => void} replay
 */
function header({ record, source }, replay) {
  const { id, model } = record;
  const disabled = source === "record";
  const copyCase = action(async () => {
    const line = await text(`turns/${id}/case`);
    await copy(`${line}\n`, `as a case ${JSON.parse(line).about}`);
  });
  const copyLink = () => copy(new URL(href(`turns/${id}`), location.href).href, "the link");
  return h("header", "", [
    h("div", "title", badge(record.outcome), h("h2", "", headline(record))),
    closeButton(),
    h("p", "facts", [
      h("a", { href: href("turns", { model: modelName(model) }) }, modelName(model)),
      h("span", "", APIS[record.api]),
      h("time", { datetime: record.time, title: record.time }, moment(record.time)),
      h("code", "", id),
      ...caller(record),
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
function headline({ outcome, cause, repairs, attempts, notes = [], denials = [], own_calls = [] }) {
  const denied = denials.filter(({ action }) => action === "deny").map(({ tool }) => tool ?? "a call");
  if (denied.length && !cause) return `Denied ${LIST.format(new Set(denied))}`;
  const why = cause && catalog.causes[cause]?.replace(/\.$/, "");
  const noted = (/** @type {string[]} */ ...rules) => NOTES[notes.find(({ rule }) => rules.includes(rule))?.rule ?? ""];
  // These answer a rejection of the request, and yet are notes.
  const mend = noted("prompted-tools", "shaken");
  const ownCall = own_calls.findLast(
    ({ name, answered }) => answered || name === "use_tool" || name === "report_problem",
  );
  switch (outcome) {
    case "repaired": {
      const [first, last] = [attempts[0], attempts[attempts.length - 1]];
      if (repairs.length) return `Mended ${LIST.format(new Set(repairs.map(defectOf)))}`;
      if (mend) return mend;
      if (first.upstream !== last.upstream) return `Failed over from ${first.upstream} to ${last.upstream}`;
      return `Recovered in ${plural(attempts.length, "attempt")}`;
    }
    case "refused":
      return "Left a defect rather than guess";
    case "cut":
      return "Cut off a loop";
    case "error":
      return why || "Ended in an error";
    case "cancelled":
      return why || "Stopped by the client or an operator";
    case "clean":
      if (ownCall) return noted("rounds-spent") ?? OWN_TOOLS[ownCall.name];
      return (
        mend ??
        noted(...Object.keys(NOTES)) ??
        (own_calls.length ? "Dropped a call to corrigo's own tool" : "Passed unchanged")
      );
  }
}

/**
 * Says so if the words are gone.
 * @param {TurnView} view
 */
function origin(view) {
  const gone =
    "This turn's words are no longer in memory. Its record has the rules and offsets; `--capture` keeps the rest.";
  return view.source === "record" && notice("lock", gone);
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
