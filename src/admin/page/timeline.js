// Each request to a provider: when it waited, streamed and was held, how it ended, and its raw frames.

/** @import { Attempt, TurnView } from "./types.js" */
import { catalog } from "./api.js";
import { h, sized } from "./dom.js";
import { duration, number, prose, size } from "./format.js";
import { markedText } from "./text.js";

/** Characters of raw frames that are shown before a fold. */
const FIRST_FRAMES = 8000;

/** @type {Record<string, string>} */
const ENDS = {
  complete: "Complete",
  round: "Called only corrigo's own tools, and was asked again",
  "invalid-call": "Ended with a call that no rule could mend",
  denied: "Made a call that the policy denies",
  repeat: "Repeated the call of the last turns",
  unfinished: "Ended without a call that it announced",
  declined: "Had no call to add",
  empty: "Ended with no answer",
  loop: "Cut off in a loop",
  stall: "Went silent",
  dead: "Broke off",
  unreachable: "Could not be reached",
  "stale-connection": "Met a closed connection",
  rejected: "Answered with an error",
  "too-large": "Passed a size limit",
  cancelled: "Cancelled",
  shutdown: "Ended by a shutdown",
};

/** @type {Record<string, string>} */
const COLOURS = {
  complete: "repaired",
  round: "repaired",
  loop: "cut",
  "invalid-call": "refused",
  denied: "refused",
  repeat: "refused",
  unfinished: "cancelled",
  declined: "cancelled",
  cancelled: "cancelled",
};

/** Why an attempt went to its upstream. */
const CHOICES = {
  rank: "next in the session's order",
  full: "chosen since an earlier upstream was full",
  resting: "chosen since an earlier upstream was resting after a failure",
};

/** @param {Attempt} attempt */
export function ending({ end, status }) {
  return `${ENDS[end] ?? end}${status ? `, status ${status}` : ""}`;
}

/**
 * The outcome whose colour suits the end of an attempt.
 * @param {Attempt} attempt
 */
export function colourOf({ end }) {
  return COLOURS[end] ?? "error";
}

/** @param {TurnView} view */
export function timeline({ record, attempts }) {
  const whole = Math.max(0, ...record.attempts.map((attempt) => attempt.timing.end_ms));
  const rows = record.attempts.map((attempt, index) => {
    const { upstream, chosen, cause, change, policy } = attempt;
    return h("li", colourOf(attempt), [
      h("span", "ordinal", String(index + 1)),
      h(
        "p",
        "what",
        h("strong", "", upstream),
        ending(attempt),
        change && h("code", "chip", change),
        chosen && h("span", "chosen", CHOICES[chosen]),
        h("span", "muted", tokens(attempt)),
      ),
      ...(whole ? timing(attempt, whole) : []),
      cause && explained(cause, catalog.causes),
      policy && explained(policy, catalog.policies),
      frames(attempts[index]?.frames),
    ]);
  });
  return h("ol", "card timeline", rows);
}

/**
 * @param {string} name
 * @param {Record<string, string>} meanings
 */
function explained(name, meanings) {
  return h("p", "muted", h("code", "chip", name), " ", prose(meanings[name] ?? ""));
}

/**
 * The record has how long output was held in all, not when, so the hold is drawn up to the attempt's end.
 * @param {Attempt} attempt
 * @param {number} whole The turn's length in milliseconds.
 */
function timing({ timing: { start_ms, first_byte_ms, end_ms, held_ms } }, whole) {
  const firstByte = first_byte_ms ?? end_ms;
  const phases = [
    { name: "waited", from: start_ms, to: firstByte },
    ...(first_byte_ms === null ? [] : [{ name: "answered", from: firstByte, to: end_ms }]),
    ...(held_ms ? [{ name: "held", from: end_ms - held_ms, to: end_ms }] : []),
  ];
  const bars = phases.map(({ name, from, to }) => sized(h("span", name), { from: from / whole, to: to / whole }));
  const keys = phases.map(({ name, from, to }) => h("span", "", h("i", name), `${name} ${duration(to - from)}`));
  return [h("div", "track", bars), h("p", "phases muted", keys)];
}

/** @param {string | undefined} raw */
function frames(raw) {
  if (!raw) return null;
  const details = h("details", "", h("summary", "", "Raw frames"));
  details.addEventListener("toggle", () => details.append(markedText(raw, [], { head: FIRST_FRAMES })), { once: true });
  return details;
}

/** @param {import("./types.js").Attempt} attempt */
function tokens({ usage, estimate, output_bytes }) {
  if (!usage && !estimate) return `${size(output_bytes)} of output`;
  const count = (/** @type {"input" | "output"} */ side) =>
    `${estimate?.[side] ? "~" : ""}${number((usage?.[side] ?? 0) + (estimate?.[side] ?? 0))}`;
  const cached = usage?.cached ? ` (${number(usage.cached)} cached)` : "";
  return `${count("input")} tokens in${cached}, ${count("output")} out`;
}
