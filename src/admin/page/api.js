// Calls to the admin API. The cookie that came with the page carries the token.

/** @import { RuleInfo } from "./types.js" */

/** Tells of `online`, `offline`, `restarted` and `locked`. */
export const connection = new EventTarget();

/** @type {string | null} When the process that answered last had started. */
let started = null;

/** An answer that is not a success. Its status is 0 if there was no answer. */
export class Failure extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * The text of an answer.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function text(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    options?.signal?.throwIfAborted();
    connection.dispatchEvent(new Event("offline"));
    throw new Failure(0, "corrigo does not answer");
  });
  connection.dispatchEvent(new Event("online"));
  const before = started;
  started = response.headers.get("x-corrigo-started") ?? before;
  if (before && started !== before) connection.dispatchEvent(new Event("restarted"));
  if (response.ok) return response.text();
  if (response.status === 401) connection.dispatchEvent(new Event("locked"));
  const { error } = await response.json().catch(() => ({ error: `the answer has the status ${response.status}` }));
  throw new Failure(response.status, error);
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<any>}
 */
export async function json(path, options) {
  return JSON.parse(await text(path, options));
}

/**
 * Runs `step` now and after each pause, while the tab is in view, until `signal` aborts.
 * @param {AbortSignal} signal
 * @param {number} pause Milliseconds.
 * @param {() => Promise<void>} step
 * @param {(error: unknown) => void} [report] Gets each failure but a lost connection, which the page shows itself.
 */
export async function poll(signal, pause, step, report) {
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    try {
      if (isFirst || !document.hidden) await step();
    } catch (error) {
      if (!signal.aborted && !(error instanceof Failure && error.status === 0)) report?.(error);
    }
    await sleep(pause);
  }
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** What each rule, each retry policy and each cause of a failure means. */
export const catalog = {
  /** @type {RuleInfo[]} */
  rules: [],
  /** @type {Record<string, string>} */
  policies: {},
  /** @type {Record<string, string>} */
  causes: {},

  /** @param {AbortSignal} signal */
  async load(signal) {
    const answers = ["rules", "policies", "causes"].map((path) => json(path, { signal }));
    [this.rules, this.policies, this.causes] = await Promise.all(answers);
  },

  /**
   * @param {string} stage
   * @param {string} name
   */
  rule(stage, name) {
    return this.rules.find((rule) => rule.stage === stage && rule.name === name);
  },
};
