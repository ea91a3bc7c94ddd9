// Finds the place of each edit, fault and loop in what the provider sent and in what the client got.

/** @import { Change, LoopView, Piece, RefusalView, Repair, Transcript, TurnView } from "./types.js" */
/** @import { Mark } from "./text.js" */

/**
 * One text of a transcript.
 * @typedef {object} Block
 * @property {"reasoning" | "content" | "arguments"} channel
 * @property {string} text
 * @property {Mark[]} marks
 * @property {string} [tool]
 * @property {"removed" | "inserted"} [renamed] Its tool's name was repaired.
 * @property {string} [origin] Where it came from, if the provider did not send it in this form.
 * @property {string} [fate] Why the client did not get it in this form.
 */

/**
 * @typedef {object} Marked
 * @property {Block[][]} sent For each attempt.
 * @property {Block[]} received
 * @property {Set<Change | RefusalView>} inPlace The changes and faults that these show in full.
 */

/**
 * @param {TurnView} view
 * @returns {Marked}
 */
export function markUp(view) {
  const sent = view.attempts.map((attempt) => blocksOf(attempt.sent));
  const received = blocksOf(view.received ?? {});
  /** @type {Marked["inPlace"]} */
  const inPlace = new Set();
  const isMarkup = (/** @type {Change} */ { stage }) => stage === "leak" || stage === "think";
  const findings = [...view.record.repairs, ...(view.record.notes ?? [])];
  for (const change of [...view.changes.filter(isMarkup), ...view.notes.filter((note) => isPromptedCall(note, view))]) {
    if (markMarkup(change, repairsOf(change, findings), sent[change.attempt] ?? [], received)) inPlace.add(change);
  }
  for (const chain of chainsOf(view.changes.filter((change) => !isMarkup(change)))) {
    if (markEdits(chain, sent[chain[0].attempt] ?? [], received)) chain.forEach((change) => inPlace.add(change));
  }
  for (const refusal of view.refusals) {
    const { attempt, reason, text } = refusal;
    const block = text[1] && unmarked(sent[attempt] ?? [], text.join(""));
    if (!block) continue;
    block.marks.push({ kind: "fault", from: text[0].length, to: text[0].length, rule: reason });
    inPlace.add(refusal);
  }
  for (const loop of view.loops) [sent[loop.attempt] ?? [], received].forEach((blocks) => markLoop(loop, blocks));
  sent.forEach((blocks, attempt) => markFates(blocks, attempt, view.record));
  return { sent, received, inPlace };
}

/**
 * Says of each call of an attempt that was denied, or that went to corrigo's own tools, what became of it.
 * @param {Block[]} blocks
 * @param {number} attempt
 * @param {TurnView["record"]} record
 */
function markFates(blocks, attempt, { own_calls = [], denials = [] }) {
  const isDenied = denials.some((denial) => denial.attempt === attempt && denial.action === "deny");
  for (const block of blocks.filter((block) => block.tool !== undefined)) {
    if (isDenied) block.fate = "held back";
    else if (own_calls.some(({ name }) => name === block.tool)) block.fate = "corrigo's own tool";
  }
}

/**
 * Whether `note` is a call that the model wrote as text because its tools were in the prompt.
 * @param {Change} note
 * @param {TurnView} view
 */
export function isPromptedCall({ stage, rules }, { record }) {
  const isPrompted = record.notes?.some(({ rule }) => rule === "prompted-tools");
  return Boolean(isPrompted) && stage === "leak" && !rules.includes("draft");
}

/**
 * The repairs, or notes, that `change` stands for.
 * @param {Change} change
 * @param {Repair[]} repairs
 */
export function repairsOf({ attempt, stage, tool, rules }, repairs) {
  return repairs.filter(
    (repair) =>
      repair.attempt === attempt && repair.stage === stage && repair.tool === tool && rules.includes(repair.rule),
  );
}

/**
 * The text of `pieces` with its marks. A caret stands for each insertion that is left out and replaces nothing.
 * @param {Piece[]} pieces
 * @param {"removed" | "inserted"} [without] The pieces to leave out.
 */
export function joined(pieces, without) {
  let text = "";
  /** @type {Mark[]} */
  const marks = [];
  for (const [index, piece] of pieces.entries()) {
    const from = text.length;
    const rule = piece.rule ?? undefined;
    if (piece.mark !== without) {
      text += piece.text;
      if (piece.mark !== "same") marks.push({ kind: piece.mark, from, to: text.length, rule });
    } else if (without === "inserted" && pieces[index - 1]?.mark !== "removed") {
      marks.push({ kind: "caret", from, to: from, rule });
    }
  }
  return { text, marks };
}

/**
 * @param {Transcript} transcript
 * @returns {Block[]}
 */
function blocksOf({ reasoning, content, tool_calls = [] }) {
  /** @type {Block[]} */
  const blocks = [];
  if (reasoning) blocks.push({ channel: "reasoning", text: reasoning, marks: [] });
  if (content) blocks.push({ channel: "content", text: content, marks: [] });
  for (const call of tool_calls)
    blocks.push({ channel: "arguments", tool: call.name, text: call.arguments, marks: [] });
  return blocks;
}

/**
 * Groups the changes of which each worked on the result of the one before, as a coercion does after a repair of JSON.
 * @param {Change[]} changes
 */
function chainsOf(changes) {
  /** @type {Change[][]} */
  const chains = [];
  for (const change of changes) {
    const [chain = []] = chains.slice(-1);
    const last = chain.at(-1);
    const follows = last?.attempt === change.attempt && last.tool === change.tool && last.stage !== change.stage;
    if (follows && joined(last.pieces, "removed").text === joined(change.pieces, "inserted").text) chain.push(change);
    else chains.push([change]);
  }
  return chains;
}

/**
 * The text at one end of `chain`, with the marks of all its changes.
 * @param {Change[]} chain From the far end to this one.
 * @param {"removed" | "inserted"} without The pieces that this end lacks.
 */
function endOf(chain, without) {
  // A later change may have replaced all that an earlier one marked.
  const isVisible = (/** @type {Mark} */ { kind, from, to }) => kind === "caret" || from < to;
  let end = joined([]);
  for (const { pieces } of chain) {
    const own = joined(pieces, without);
    const carry = carrier(pieces, without);
    const carried = end.marks.map((mark) => ({ ...mark, from: carry(mark.from), to: carry(mark.to) }));
    end = { text: own.text, marks: [...own.marks, ...carried.filter(isVisible)] };
  }
  return end;
}

/**
 * Turns indexes in the text that has the pieces `without` into those of the text that lacks them. Rising indexes take one pass.
 * @param {Piece[]} pieces
 * @param {"removed" | "inserted"} without
 */
function carrier(pieces, without) {
  let [next, there, here] = [0, 0, 0];
  return (/** @type {number} */ index) => {
    if (index < there) [next, there, here] = [0, 0, 0];
    for (; next < pieces.length; next++) {
      const { mark, text } = pieces[next];
      const isThere = mark === "same" || mark === without;
      if (isThere ? index < there + text.length : index === there) return here + (mark === "same" ? index - there : 0);
      if (isThere) there += text.length;
      if (mark !== without) here += text.length;
    }
    return here;
  };
}

/**
 * Marks the changes to a whole text or to a tool's name, and tells whether both ends were found.
 * @param {Change[]} chain
 * @param {Block[]} sent
 * @param {Block[]} received
 */
function markEdits(chain, sent, received) {
  const [{ tool }] = chain;
  const [before, after] = [endOf(chain.toReversed(), "inserted"), endOf(chain, "removed")];
  const misnamed = after.text === tool && sent.find((block) => block.tool === before.text && !block.renamed);
  if (misnamed) {
    misnamed.renamed = "removed";
    // Calls keep their order.
    const index = sent.filter((block) => block.tool !== undefined).indexOf(misnamed);
    const named = received.filter((block) => block.tool !== undefined)[index];
    if (named?.tool === tool) named.renamed = "inserted";
    return named?.tool === tool;
  }
  const from = unmarked(sent, before.text);
  const to = unmarked(
    received.filter((block) => !tool || block.tool === tool),
    after.text,
  );
  if (from) from.marks = before.marks;
  if (to) to.marks = after.marks;
  return Boolean(from && to);
}

/**
 * Marks think markers and leaked calls. Their offsets name no channel, so each is checked against its evidence.
 * @param {Change} change
 * @param {Repair[]} repairs
 * @param {Block[]} sent
 * @param {Block[]} received
 */
function markMarkup({ stage, pieces, causes, tool }, repairs, sent, received) {
  const leaked = joined(pieces, "inserted").text;
  let isFound = false;
  for (const block of sent.filter((block) => block.tool === undefined)) {
    const indexOf = indexer(block.text);
    for (const { rule, edits } of repairs) {
      const spans = edits.map(({ at, removed }) => ({ from: indexOf(at), to: indexOf(at + removed) }));
      const first = spans.length ? block.text.slice(spans[0].from, spans[0].to) : "";
      if (!first || !(leaked ? first === leaked : causes.some((cause) => cause.endsWith(first)))) continue;
      for (const span of spans) block.marks.push({ kind: "removed", rule, ...span });
      isFound = true;
    }
  }
  const isNative = (/** @type {Block} */ block) => sent.some((other) => other.tool === block.tool);
  for (const block of received) {
    if (stage === "think" && block.channel === "reasoning" && !sent.some((other) => other.text === block.text)) {
      block.origin = "moved from the content";
    } else if (stage === "leak" && block.tool !== undefined && (!tool || block.tool === tool) && !isNative(block)) {
      block.origin = "read from the text";
    }
  }
  return isFound;
}

/**
 * Marks the first cycle, and folds the rest.
 * @param {LoopView} loop
 * @param {Block[]} blocks
 */
function markLoop({ channel, start, unit, rule }, blocks) {
  const block = blocks.findLast((block) => block.channel === channel);
  if (!block || !unit) return;
  const from = indexer(block.text)(start);
  if (!block.text.startsWith(unit, from)) return;
  const to = from + unit.length;
  block.marks.push({ kind: "unit", from, to, rule });
  // What follows in the client's text may be that of a later attempt, so only whole cycles are folded.
  let end = to;
  while (block.text.startsWith(unit, end)) end += unit.length;
  if (end > to) block.marks.push({ kind: "repeats", from: to, to: end, count: (end - to) / unit.length });
}

/**
 * @param {Block[]} blocks
 * @param {string} text
 */
function unmarked(blocks, text) {
  return blocks.find((block) => block.text === text && !block.marks.length);
}

/**
 * Turns offsets in the UTF-8 of `text` into its indexes. Rising offsets take one pass in all.
 * @param {string} text
 */
function indexer(text) {
  const bytes = new TextEncoder().encode(text);
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  let [read, index] = [0, 0];
  return (/** @type {number} */ offset) => {
    if (offset < read) [read, index] = [0, 0];
    index += decoder.decode(bytes.subarray(read, offset)).length;
    read = offset;
    return index;
  };
}
