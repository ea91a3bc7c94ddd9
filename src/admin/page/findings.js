// A card for each denial, repair, refusal, loop and note of a turn.

/** @import { Change, LoopView, RefusalView, Repair, Site, TurnView } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { catalog } from "./api.js";
import { h, icon } from "./dom.js";
import { copy } from "./feedback.js";
import { DEFECTS, number, prose, size } from "./format.js";
import { joined, repairsOf } from "./marks.js";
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
    const { about = "", setting } = catalog.rule(stage, name) ?? {};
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
    return [
      ...change.causes.slice(0, MOST_CAUSES).map((cause, index) => row(index ? "" : "Cause", [because(cause)])),
      ...change.rules.map((name, index) => rule(index ? "" : "Rule", change.stage, name, where(name))),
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

  const cards = [
    ...(record.denials ?? []).map((denial) =>
      card(denial.action === "deny" ? "refused" : "cancelled", DECISIONS[denial.action], denial, [
        rule("Rule", "policy", denial.rule),
        denial.arguments_hash && row("Arguments", [`Hash ${denial.arguments_hash}`]),
      ]),
    ),
    ...view.changes.map((change) =>
      card("repaired", `Mended ${DEFECTS[change.stage] ?? change.stage}`, change, [
        ...changeRows(change, record.repairs),
        recheck(change, view),
      ]),
    ),
    ...view.refusals.map((refusal) => card("refused", "Refused", refusal, refusalRows(refusal))),
    ...view.loops.map((loop) => card("cut", `Loop in the ${loop.channel}`, loop, loopRows(loop))),
    ...view.notes.map((note) => card("cancelled", "Note: nothing changed", note, changeRows(note, record.notes ?? []))),
  ];
  return cards.sort((one, other) => one.attempt - other.attempt).map((card) => card.element);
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
 * The check without which a repair of JSON or of a call does not stand. A call that was refused later passed none.
 * @param {Change} change
 * @param {TurnView} view
 */
function recheck({ stage, attempt, tool, schema }, { refusals }) {
  if (!["json", "coerce", "leak"].includes(stage)) return null;
  if (refusals.some((refusal) => refusal.attempt === attempt && refusal.tool === tool)) return null;
  const fit = schema && stage !== "leak" ? [" and fits the tool's schema ", h("code", "muted", schema)] : [];
  const passed = stage === "leak" ? "The markup parses as a whole call to a declared tool" : "The result parses";
  return row("Re-check", [h("span", "passed", icon("check"), "Passed"), passed, ...fit]);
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
