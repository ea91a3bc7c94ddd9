// Numbers, times and names as the page words them.

/** @import { Outcome, Outcomes, Repair, TurnRecord } from "./types.js" */
import { h } from "./dom.js";

/** @type {Outcome[]} */
export const OUTCOMES = ["clean", "repaired", "refused", "cut", "error", "cancelled"];

/** @type {Record<string, string>} */
export const APIS = { chat: "Chat Completions", responses: "Responses", messages: "Messages", ollama: "Ollama" };

/** @type {Record<string, string>} What each stage mends. */
const DEFECTS = {
  json: "broken JSON",
  coerce: "a schema mismatch",
  leak: "a leaked call",
  think: "think markup",
  wire: "stream framing",
  request: "the request",
  unfinished: "a missing call",
};

/** What corrigo does for a call to each of its own tools. */
export const OWN_TOOLS = {
  read_result: "Read back part of a result",
  report_problem: "Took a report of a problem",
  describe_tool: "Described a hidden tool",
  use_tool: "Unwrapped a call to a hidden tool",
};

/** @type {Record<string, string>} The titles of notes, by rule, under which something did change. */
export const NOTES = {
  "prompted-tools": "Put the tools in the prompt",
  shaken: "Left the oldest tool results out of the request",
  "result-budget": "Shortened a tool result in the request",
  "dropped-tool": "Left a tool out of the request",
  "dropped-history": "Left part of the history out of the request",
  "rounds-spent": "Stopped answering calls to corrigo's own tools",
};

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const MINUTE = new Intl.DateTimeFormat("en-GB", { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

/** Characters at the end of a model's name that stay in view where the name does not fit. */
const NAME_END = 16;

export const number = NUMBER.format;

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * A share, which is never rounded to all or nothing.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = (100 * part) / (whole || 1);
  if (share > 0 && share < 0.1) return "<0.1%";
  return share > 99.9 && share < 100 ? ">99.9%" : `${number(share)}%`;
}

/** @param {Outcomes} outcomes */
export function total(outcomes) {
  return Object.values(outcomes).reduce((sum, count) => sum + count, 0);
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1000) return plural(bytes, "byte");
  return bytes < 1e6 ? `${number(bytes / 1e3)} kB` : `${number(bytes / 1e6)} MB`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds < 1000) return `${milliseconds} ms`;
  const seconds = Math.floor(milliseconds / 1000);
  return seconds < 60 ? `${number(milliseconds / 1000)} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/**
 * The local time of day, with the date unless that is today's.
 * @param {string | number} time
 * @param {"second" | "minute"} [precision]
 */
export function moment(time, precision = "second") {
  const date = new Date(time);
  const clock = (precision === "second" ? CLOCK : MINUTE).format(date);
  return date.toDateString() === new Date().toDateString() ? clock : `${DAY.format(date)} ${clock}`;
}

/** @param {string} model */
export function modelName(model) {
  return model || "(no model)";
}

/**
 * A model's name that loses its middle where it does not fit, since two paths may differ only at the end.
 * @param {string} model
 */
export function modelLabel(model) {
  const characters = [...modelName(model)];
  const [start, end] = [characters.slice(0, -NAME_END), characters.slice(-NAME_END)].map((part) => part.join(""));
  return h("span", { class: "name", title: model }, h("span", "", start), h("span", "", end));
}

/**
 * What a repair mended. Of its stage, only a mend of the request has paths.
 * @param {Repair} repair
 */
export function defectOf({ stage, rule, paths }) {
  if (stage !== "request" || paths) return DEFECTS[stage] ?? stage;
  return rule === "overflow-words" ? "the wording of an error" : "a call that the server swallowed";
}

/** @param {Outcome} outcome */
export function badge(outcome) {
  return h("span", `badge ${outcome}`, outcome);
}

/**
 * One of corrigo's own sentences, with what stands in backticks as code.
 * @param {string} sentence
 */
export function prose(sentence) {
  return sentence.split(/`([^`]+)`(?!`)/).map((part, index) => (index % 2 ? h("code", "", part) : part));
}

/**
 * Each tool that a turn called or has a finding about.
 * @param {TurnRecord} record
 */
export function toolsOf({ repairs, refusals, notes = [], calls = [], denials = [], own_calls = [] }) {
  const sites = [...repairs, ...refusals, ...notes, ...calls, ...denials, ...own_calls];
  return [...new Set([...sites.flatMap((site) => site.tool ?? []), ...own_calls.map(({ name }) => name)])];
}

/**
 * Each denial, rule, reason, loop and note of a turn.
 * @param {TurnRecord} record
 */
export function rulesOf({ repairs, refusals, notes = [], loops = [], denials = [] }) {
  const findings = [...denials, ...refusals, ...loops, ...repairs, ...notes];
  return [...new Set(findings.map((finding) => ("reason" in finding ? finding.reason : finding.rule)))];
}
