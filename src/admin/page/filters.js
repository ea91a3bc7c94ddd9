// The list's filters. The address is their only store.

/** @import { TurnRecord } from "./types.js" */
import { catalog } from "./api.js";
import { h } from "./dom.js";
import { APIS, OUTCOMES, toolsOf } from "./format.js";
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
  const attributes = { class: "filters", role: "search", "aria-label": "Filters", onchange: apply };
  offer(rules, catalog.rules.map((rule) => rule.name).sort());

  return {
    element: h("div", attributes, fields, clear, lists),

    /** @param {URLSearchParams} query */
    show(query) {
      for (const field of fields) {
        const value = query.get(field.name) ?? "";
        if (field instanceof HTMLSelectElement) offer(field, [value]);
        field.value = value;
        field.classList.toggle("set", Boolean(value));
      }
      clear.hidden = fields.every((field) => !field.value);
    },

    /** @param {TurnRecord[]} records */
    suggest(records) {
      offer(
        models,
        records.map((record) => record.model),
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
 */
function offer(list, values) {
  const known = new Set([...list.options].map((option) => option.value));
  for (const value of new Set(values)) if (!known.has(value)) list.append(new Option(value, value));
}
