// A card for each denial, repair, refusal, loop, note and own call of a turn.

/** @import { Change, LoopView, OwnCall, RefusalView, Repair, Site, TurnView } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { catalog } from "./api.js";
import { h, icon } from "./dom.js";
import { copy } from "./feedback.js";
import { NOTES, OWN_TOOLS, defectOf, number, prose, size } from "./format.js";
import { isPromptedCall, joined, repairsOf } from "./marks.js";
import { href } from "./route.js";
import { markedText } from "./text.js";

const MOST_OFFSETS = 3;
const MOST_CAUSES = 5;
const DECISIONS = { deny: "Denied by the policy", observe: "Observed by the policy" };

/**
 * The cards, in the order of their attempts.
 * @param {TurnView} view
 * @param {import("./marks.js").Marked["inPlace"]} inPlace What the comparison shows in full.
 * @param {HTMLElement} pane Where to light up a rule's marks.
 */
export function findings(view, inPlace, pane) {
  const { record } = view;

  /**
   * @param {string} colour
   * @param {string} title
   * @param {Site & {attempt: number}} finding
   * @param {Child[]} rows
   */
  function card(colour, title, { attempt, tool, parameter }, rows) {
    const head = h("header", "", [
      h("h4", "key", title),
      tool && h("a", { href: href("turns", { tool }) }, h("code", "", tool)),
      parameter && h("code", "muted", parameter),
      record.attempts.length > 1 && h("span", "muted", `attempt ${attempt + 1}`),
    ]);
    return { attempt, element: h("div", `card finding ${colour}`, head, h("dl", "", rows)) };
  }

  /**
   * @param {string} term
   * @param {string} stage
   * @param {string} name
   * @param {string} [where]
   */
  function rule(term, stage, name, where) {
    const reason = stage === "policy" && Object.hasOwn(view.reasons, name) ? view.reasons[name] : "";
    const { about = reason, setting } = catalog.rule(stage, name) ?? {};
    const marks = () => pane.querySelectorAll(`[data-rule="${CSS.escape(name)}"]`);
    const [on, off] = [true, false].map(
      (isLit) => () => marks().forEach((mark) => mark.classList.toggle("lit", isLit)),
    );
    const listeners = { onpointerenter: on, onpointerleave: off, onfocusin: on, onfocusout: off };
    return row(term, [
      h("div", { class: "rule", ...listeners }, [
        h("a", { class: "chip", href: href("turns", { rule: name }) }, name),
        h("span", "about", prose(about)),
        where && h("span", "where muted", where),
        setting && offSwitch(name, setting),
      ]),
    ]);
  }

  /**
   * @param {Change} change
   * @param {Repair[]} repairs
   */
  function changeRows(change, repairs) {
    const { text, marks } = joined(change.pieces);
    const peers = view.changes.filter((other) => other.tool === change.tool && other.attempt === change.attempt);
    // The record does not say which of two calls to one tool an offset belongs to.
    const where = (/** @type {string} */ name) => {
      if (peers.some((other) => other !== change && other.rules.includes(name))) return "";
      return offsets(repairsOf(change, repairs).flatMap((repair) => (repair.rule === name ? repair.edits : [])));
    };
    const paths = new Set(repairsOf(change, repairs).flatMap((repair) => repair.paths ?? []));
    const causes = paths.size ? rejectionOf(change, view) : change.causes;
    return [
      ...causes.slice(0, MOST_CAUSES).map((cause, index) => row(index ? "" : "Cause", [because(cause)])),
      ...change.rules.map((name, index) => rule(index ? "" : "Rule", change.stage, name, where(name))),
      paths.size
        ? row("Changed", [
            h(
              "span",
              "paths",
              [...paths].map((path) => h("code", "chip", path)),
            ),
          ])
        : null,
      text && !inPlace.has(change) && row(marks.length ? "Edit" : "Text", [markedText(text, marks, { isJson: true })]),
    ];
  }

  /** @param {RefusalView} refusal */
  function refusalRows(refusal) {
    const { stage, reason, at, cause, readings } = refusal;
    const [head, tail] = refusal.text;
    const fault = /** @type {const} */ ({ kind: "fault", from: head.length, to: head.length, rule: reason });
    return [
      cause && row("Cause", [because(cause)]),
      rule("Reason", stage, reason, at === undefined ? "" : `at byte ${at}`),
      head + tail &&
        !inPlace.has(refusal) &&
        row("Text", [markedText(head + tail, tail ? [fault] : [], { isJson: true })]),
      ...readings.map((reading, index) =>
        row(`Reading ${index + 1}`, [markedText(reading, differences(reading, readings), { isJson: true })]),
      ),
    ];
  }

  /** @param {LoopView} loop */
  function loopRows({ rule: name, unit, count, period, start, end }) {
    return [
      rule("Rule", "loops", name),
      unit && row(period ? "Unit" : "Start", [markedText(unit)]),
      period ? row("Count", [h("strong", "", `× ${number(count ?? 0)}`), `, of ${size(period)} each`]) : null,
      row("Cut", [`At byte ${end}, after ${size(end - start)} of repetition`]),
    ];
  }

  // The card of a report quotes its note.
  const report = view.notes.find(({ rules }) => rules.includes("reported-problem"));

  /** @param {OwnCall} call */
  function ownCard(call) {
    const isReport = call.name === "report_problem";
    const isDropped = !call.answered && !isReport && call.name !== "use_tool";
    return card("repaired", isDropped ? "Dropped a call to corrigo's own tool" : OWN_TOOLS[call.name], call, [
      row("Tool", [h("a", { class: "chip", href: href("turns", { tool: call.name }) }, call.name)]),
      ...(isReport ? (report?.causes ?? []) : []).map((words) => row("Report", [markedText(words)])),
      row("Then", [fateOf(call)]),
    ]);
  }

  // A nudge that brought its call has a note and a repair of one rule, and the repair says it all.
  const isNudged = view.changes.some(({ stage }) => stage === "unfinished");
  const notes = view.notes.filter((note) => note !== report && (!isNudged || note.stage !== "unfinished"));
  const cards = [
    ...(record.denials ?? []).map((denial) =>
      card(denial.action === "deny" ? "refused" : "cancelled", DECISIONS[denial.action], denial, [
        rule("Rule", "policy", denial.rule),
        denial.arguments_hash && row("Arguments", ["Hash ", h("code", "muted", denial.arguments_hash)]),
        denial.action === "deny" && row("Then", [aftermath(denial.attempt, view)]),
      ]),
    ),
    ...(record.own_calls ?? []).map(ownCard),
    ...view.changes.map((change) =>
      card("repaired", `Mended ${defectOf(repairsOf(change, record.repairs)[0])}`, change, [
        ...changeRows(change, record.repairs),
        recheck(change, view),
      ]),
    ),
    ...view.refusals.map((refusal) => card("refused", "Refused", refusal, refusalRows(refusal))),
    ...view.loops.map((loop) => card("cut", `Loop in the ${loop.channel}`, loop, loopRows(loop))),
    ...notes.map((note) => card("cancelled", noteTitle(note, view), note, changeRows(note, record.notes ?? []))),
  ];
  return cards.sort((one, other) => one.attempt - other.attempt).map((card) => card.element);
}

/**
 * @param {Change} note
 * @param {TurnView} view
 */
function noteTitle(note, view) {
  if (isPromptedCall(note, view)) return "Read a call from the text, as the prompt asked";
  const wasNudged = note.stage === "unfinished" && view.record.attempts[note.attempt].policy === "re-ask";
  return wasNudged ? "Asked for a call that did not come" : (NOTES[note.rules[0]] ?? "Note: nothing changed");
}

/**
 * What followed a denial in `attempt`.
 * @param {number} attempt
 * @param {TurnView} view
 */
function aftermath(attempt, { record }) {
  const next = attempt + 1 < record.attempts.length ? "The model was told why, and asked again." : "The turn ended.";
  return `No call of this attempt reached the client. ${next}`;
}

/** @param {OwnCall} call */
function fateOf({ name, answered }) {
  if (name === "use_tool") return "The call inside it was checked like any other.";
  return `The client never saw this call. ${answered ? "The model got a result, and was asked again." : "It got no result."}`;
}

/**
 * The provider's error that led to an edit of the request. It comes with the attempt before.
 * @param {Change} change
 * @param {TurnView} view
 */
function rejectionOf({ attempt }, { record, attempts }) {
  if (record.attempts[attempt - 1]?.policy !== "mend")
    return ["a setting, or this upstream's rejection of an earlier turn"];
  return [attempts[attempt - 1]?.error || `the upstream rejected attempt ${attempt}`];
}

/**
 * @param {string} term
 * @param {Child[]} details
 */
function row(term, details) {
  return h("div", "", h("dt", "", term), h("dd", "", details));
}

/** @param {string} cause */
function because(cause) {
  const text = markedText(cause);
  text.classList.add("cause");
  return text;
}

/**
 * @param {string} name
 * @param {string} setting
 */
function offSwitch(name, setting) {
  const onclick = () => copy(setting, `${setting} for corrigo.toml`);
  const label = `Copy the setting that turns ${name} off`;
  return h("button", { class: "quiet", title: label, "aria-label": label, onclick }, icon("copy"), "Setting");
}

/** @param {Repair["edits"]} edits */
function offsets(edits) {
  if (!edits.length) return "";
  const more = edits.length - MOST_OFFSETS;
  const places = edits.slice(0, MOST_OFFSETS).map((edit) => edit.at);
  return `at ${edits.length > 1 ? "bytes" : "byte"} ${places.join(", ")}${more > 0 ? ` and ${number(more)} more` : ""}`;
}

/**
 * The check without which a repair does not stand. A call that was refused later passed none.
 * @param {Change} change
 * @param {TurnView} view
 */
function recheck(change, { record, refusals }) {
  const { stage, attempt, tool, schema } = change;
  const passed = (/** @type {Child[]} */ ...how) =>
    row("Re-check", [h("span", "passed", icon("check"), "Passed"), ...how]);
  const isAccepted = record.attempts.slice(attempt).some(({ cause }) => !cause);
  if (repairsOf(change, record.repairs)[0].paths)
    return isAccepted && passed("The upstream accepted the mended request");
  if (stage === "unfinished") return passed("Asked once more, the model made the call");
  if (!["json", "coerce", "leak"].includes(stage)) return null;
  if (refusals.some((refusal) => refusal.attempt === attempt && refusal.tool === tool)) return null;
  if (stage === "leak") return passed("The markup parses as a whole call to a declared tool");
  return passed("The result parses", ...(schema ? [" and fits the tool's schema ", h("code", "muted", schema)] : []));
}

/**
 * Marks the stretch in which `reading` departs from its rivals.
 * @param {string} reading
 * @param {string[]} readings
 * @returns {import("./text.js").Mark[]}
 */
function differences(reading, readings) {
  const rival = readings.find((other) => other !== reading);
  if (rival === undefined) return [];
  const shortest = Math.min(reading.length, rival.length);
  let [head, tail] = [0, 0];
  while (head < shortest && reading.codePointAt(head) === rival.codePointAt(head)) head++;
  while (head + tail < shortest && reading.at(-1 - tail) === rival.at(-1 - tail)) tail++;
  if (!reading.slice(head, reading.length - tail).isWellFormed()) tail--;
  return head + tail < reading.length ? [{ kind: "unit", from: head, to: reading.length - tail }] : [];
}
