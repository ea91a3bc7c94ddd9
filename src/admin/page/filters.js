// The list's filters. The address is their only store.

/** @import { TurnRecord } from "./types.js" */
import { catalog } from "./api.js";
import { h } from "./dom.js";
import { APIS, OUTCOMES, modelName, moment, toolsOf } from "./format.js";
import { current, href } from "./route.js";

const SINCE = { "1h": "Last hour", "24h": "Last day", "7d": "Last week" };

export function filterBar() {
  const lists = ["model", "tool", "rule", "client", "session"].map((name) => h("datalist", { id: `${name}s` }));
  const [models, tools, rules, clients, sessions] = lists;
  const fields = [
    input("model", "Model"),
    input("tool", "Tool"),
    input("rule", "Rule"),
    input("client", "Client"),
    input("session", "Session"),
    input("request_id", "Request id"),
    select("outcome", "Outcome", Object.fromEntries(OUTCOMES.map((outcome) => [outcome, outcome]))),
    select("api", "API", APIS),
    select("since", "Time", SINCE),
  ];
  fields[0].ariaKeyShortcuts = "/";
  const clear = h("button", { type: "button", class: "quiet", onclick: () => go({}) }, "Clear");
  const apply = () => go(Object.fromEntries(fields.map((field) => [field.name, field.value.trim()])));
  // `change` would also fire when a half-typed field loses the focus because the user has gone back.
  const attributes = {
    class: "filters",
    role: "search",
    "aria-label": "Filters",
    onkeydown: (/** @type {KeyboardEvent} */ { key, target }) => key === "Enter" && target !== clear && apply(),
    oninput: (/** @type {InputEvent} */ event) => isChoice(event) && apply(),
    onfocusout: (/** @type {FocusEvent} */ event) => fields.some((field) => field === event.relatedTarget) && apply(),
  };
  offer(rules, catalog.rules.map((rule) => rule.name).sort());

  return {
    element: h("div", attributes, fields, clear, lists),

    /** @param {URLSearchParams} query */
    show(query) {
      for (const field of fields) {
        const value = query.get(field.name) ?? "";
        if (field instanceof HTMLSelectElement) offer(field, [value], field.name === "since" ? sinceLabel : String);
        field.value = value;
        field.classList.toggle("set", Boolean(value));
      }
      clear.hidden = fields.every((field) => !field.value);
    },

    /** @param {TurnRecord[]} records */
    suggest(records) {
      offer(
        models,
        records.map((record) => modelName(record.model)),
      );
      offer(tools, records.flatMap(toolsOf));
      offer(
        clients,
        records.flatMap((record) => record.client ?? []),
      );
      offer(
        sessions,
        records.flatMap((record) => record.session ?? []),
      );
    },
  };
}

/**
 * Whether `event` comes from picking an option or a suggestion, and not from typing.
 * @param {InputEvent} event
 */
function isChoice({ inputType }) {
  return !inputType || inputType === "insertReplacementText";
}

/** @param {string} since An age, or the time at which the overview's figures start. */
function sinceLabel(since) {
  return since.includes("T") && Date.parse(since) ? `Since ${moment(since, "minute")}` : since;
}

/** @param {Record<string, string>} query */
function go(query) {
  const { turn } = current();
  location.hash = href(turn ? `turns/${turn}` : "turns", query);
}

/**
 * @param {string} name
 * @param {string} label
 */
function input(name, label) {
  return h("input", { name, list: `${name}s`, placeholder: label, "aria-label": label, spellcheck: "false" });
}

/**
 * @param {string} name
 * @param {string} label
 * @param {Record<string, string>} choices
 */
function select(name, label, choices) {
  const options = Object.entries(choices).map(([value, text]) => new Option(text, value));
  return h("select", { name, "aria-label": label }, new Option(label, ""), options);
}

/**
 * Adds the values that `list` lacks.
 * @param {HTMLDataListElement | HTMLSelectElement} list
 * @param {string[]} values
 * @param {(value: string) => string} [label]
 */
function offer(list, values, label = String) {
  const known = new Set([...list.options].map((option) => option.value));
  for (const value of new Set(values)) if (!known.has(value)) list.append(new Option(label(value), value));
}
