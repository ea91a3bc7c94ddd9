// What the provider sent, beside what the client got.

/** @import { TurnView } from "./types.js" */
/** @import { Block, Marked } from "./marks.js" */
import { h, icon } from "./dom.js";
import { markedText } from "./text.js";
import { colourOf, ending } from "./timeline.js";

const LONGEST_NAME = 200;

/**
 * @param {TurnView} view
 * @param {Marked} marked
 */
export function comparison({ record, attempts, error }, { sent, received }) {
  const left = sent.flatMap((blocks, index) => {
    const attempt = record.attempts[index];
    const isComplete = attempt.end === "complete";
    return [
      sent.length > 1 && h("p", "attempt", `Attempt ${index + 1}`, h("span", "muted", attempt.upstream)),
      ...blocks.map(draw),
      attempts[index].was_cut && end("refused", "Cut short by the token limit or a filter"),
      ...(attempts[index].own_results ?? []).map(ownResult),
      !isComplete && end(colourOf(attempt), ending(attempt)),
      attempts[index].error && message(attempts[index].error),
      isComplete && !blocks.length && end("cancelled", "Nothing"),
    ];
  });
  const isCancelled = record.outcome === "cancelled";
  const right = [
    ...received.map(draw),
    error !== null && (isCancelled ? end("cancelled", "Cancelled") : end("error", "An error")),
    error !== null && record.cause !== "hang-up" && message(error),
    error === null && !received.length && end("cancelled", "Nothing"),
  ];
  return h("div", "card compare", [
    h("section", "sent", h("h3", "", "The provider sent"), left),
    h("span", "between", icon("arrow")),
    h("section", "received", h("h3", "", "The client got"), right),
  ]);
}

/** @param {Block} block */
function draw({ channel, text, marks, tool, renamed, origin, fate }) {
  const nameTag = renamed ? /** @type {const} */ ({ removed: "del", inserted: "ins" })[renamed] : "span";
  const name = tool && tool.length > LONGEST_NAME ? `${tool.slice(0, LONGEST_NAME)}…` : tool;
  return h("div", `block ${channel}${origin ? " moved" : ""}`, [
    h("p", "caption", [
      h("span", "label", tool === undefined ? channel : "call"),
      name && h("code", "", h(nameTag, renamed ?? "", name)),
      origin && h("span", "origin", origin),
      fate && h("span", "fate", fate),
    ]),
    markedText(text, marks, { isJson: channel === "arguments" }),
  ]);
}

/** @param {string} result */
function ownResult(result) {
  return h("div", "block result", h("p", "caption", h("span", "label", "corrigo answered")), markedText(result));
}

/** @param {string} error */
function message(error) {
  return h("div", "block message", markedText(error));
}

/**
 * @param {string} colour
 * @param {string} words
 */
function end(colour, words) {
  return h("p", `end ${colour}`, words);
}
