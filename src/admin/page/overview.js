// The overview: how turns ended, for each model over time, the commonest rules, and who used
// the tokens.

/** @import { Outcome, Overview, Scope } from "./types.js" */
import { catalog, json, poll } from "./api.js";
import { modelChart, periodsOf, stack } from "./chart.js";
import { fill, h, icon, sized } from "./dom.js";
import { copy, failed, state } from "./feedback.js";
import { moment, number, percent, plural, prose, total } from "./format.js";
import { href } from "./route.js";

const RANGES = [
  ["1h", "Hour"],
  ["24h", "Day"],
  ["7d", "Week"],
  ["", "All"],
];
/** @type {[Outcome, string, string][]} */
const TILES = [
  ["clean", "Clean", "needed nothing"],
  ["repaired", "Repaired", "made whole"],
  ["refused", "Refused", "left, not guessed"],
  ["cut", "Cut", "stopped in a loop"],
  ["error", "Error", "failed"],
  ["cancelled", "Cancelled", "interrupted"],
];
const COLOURS = { repair: "repaired", refusal: "refused", loop: "cut", note: "cancelled" };
const MOST_RULES = 8;
const MOST_CLIENTS = 8;

/**
 * @param {AbortSignal} signal
 * @returns {import("./app.js").View}
 */
export function overview(signal) {
  const element = h("div", "page");
  let polling = new AbortController();
  return {
    element,
    show({ query }) {
      polling.abort();
      polling = new AbortController();
      const life = AbortSignal.any([signal, polling.signal]);
      const scope = { since: query.get("since") ?? "", client: query.get("client") ?? "" };
      let drawn = "";
      const refresh = async () => {
        /** @type {Overview} */
        const data = await json(`overview?${new URLSearchParams(scope)}`, { signal: life });
        // To draw the same again would only lose the user's selection.
        const likeness = JSON.stringify({ ...data, from: "", to: data.models.length && periodsOf(data).at(-1) });
        if (likeness !== drawn) fill(element, draw(data, scope));
        drawn = likeness;
      };
      poll(life, 2000, refresh, (error) => {
        drawn = "";
        fill(element, heading("Overview", scope), failed("The overview could not be read", error));
      });
    },
  };
}

/**
 * @param {Overview} data
 * @param {Scope} scope
 */
function draw(data, scope) {
  const all = total(data.outcomes);
  if (!all && !scope.since && !scope.client) return [welcome(data.base_url)];
  const by = scope.client && `, by ${scope.client}`;
  const since = data.since ? ` since ${moment(data.since, "minute")}` : "";
  const top = heading(`${plural(all, "turn")} from ${plural(data.models.length, "model")}${since}${by}`, scope);
  if (!all) return [top, state("search", "No turns in this time", h("a", { href: href("overview") }, "Show all time"))];
  const periods = periodsOf(data);
  // The figures start at a full hour, and the lists that they lead to must too.
  const filter = { ...scope, since: data.since ?? "" };
  const charts = data.models.map((model) => modelChart(model, periods, filter));
  return [
    top,
    h("div", "card totals", h("div", "tiles", tiles(data, filter)), stack(data.outcomes)),
    h("div", "columns", [
      h("section", "", h("h2", "label", "Share of turns over time, the worst model first"), h("div", "models", charts)),
      h("section", "", h("h2", "label", "Commonest rules"), rules(data, filter), clients(data, scope)),
    ]),
    h("p", "colophon", `corrigo ${data.version} at `, h("code", "", data.base_url)),
  ];
}

/**
 * @param {string} title
 * @param {Scope} scope
 */
function heading(title, scope) {
  const links = RANGES.map(([value, label]) => {
    const attributes = {
      href: href("overview", { ...scope, since: value }),
      "aria-current": value === scope.since && "true",
    };
    return h("a", { ...attributes, "data-key": label }, label);
  });
  return h("div", "heading", h("h2", "", title), h("nav", { class: "segments", "aria-label": "Time range" }, links));
}

/**
 * @param {Overview} data
 * @param {Scope} scope
 */
function tiles({ outcomes }, scope) {
  return TILES.map(([outcome, title, meaning]) => {
    const count = outcomes[outcome] ?? 0;
    const parts = [
      h("span", "key", title),
      h("strong", "", percent(count, total(outcomes))),
      h("span", "muted", `${number(count)} ${meaning}`),
    ];
    // Clean turns are not listed, unless they are captured.
    if (outcome === "clean") return h("div", `tile ${outcome}`, parts);
    return h("a", { class: `tile ${outcome}`, href: href("turns", { outcome, ...scope }), "data-key": outcome }, parts);
  });
}

/**
 * @param {Overview} data
 * @param {Scope} scope
 */
function rules(data, scope) {
  if (!data.rules.length) return h("p", "card none", "No rule has been needed.");
  const rows = data.rules.slice(0, MOST_RULES).map(({ kind, stage, name, count }) => {
    const about = catalog.rule(stage, name)?.about ?? "";
    const link = { href: href("turns", { rule: name, ...scope }), "data-key": `${kind} ${stage} ${name}` };
    return h(
      "li",
      COLOURS[kind],
      h("a", link, [
        h("span", "", h("code", "", name), h("span", "muted", kind === "repair" || stage === "policy" ? stage : kind)),
        h("strong", "", plural(count, "use")),
        h("span", { class: "about muted", title: about }, prose(about)),
        sized(h("span", "meter"), { share: count / data.rules[0].count }),
      ]),
    );
  });
  return h("ol", "card ranking", rows);
}

/**
 * @param {Overview} data
 * @param {Scope} scope
 */
function clients(data, scope) {
  if (!data.clients.some(({ client }) => client)) return null;
  const rows = data.clients
    .slice(0, MOST_CLIENTS)
    .map(({ client, turns, tokens, cached_tokens, estimated_tokens, cost }) => {
      const facts = [plural(turns, "turn"), `${number(cached_tokens)} cached`, cost && `cost ${cost.toFixed(4)}`];
      const link = client ? { href: href("overview", { ...scope, client }), "data-key": `client ${client}` } : {};
      return h(
        "li",
        "",
        h("a", link, [
          h("span", "name", client ?? "none"),
          h("strong", "", `${estimated_tokens ? "~" : ""}${number(tokens)}`),
          h("span", "about muted", facts.filter(Boolean).join(" · ")),
          sized(h("span", "meter"), { share: tokens / (data.clients[0].tokens || 1) }),
        ]),
      );
    });
  const everyone = h("a", { href: href("overview", { since: scope.since }) }, "Show all clients");
  return h("div", "clients", [
    h("h2", "label", "Tokens by client"),
    h("ol", "card ranking", rows),
    scope.client && h("p", "", everyone),
  ]);
}

/** @param {string} baseUrl */
function welcome(baseUrl) {
  const lines = [
    ["OpenAI clients", `export OPENAI_BASE_URL=${baseUrl}`],
    ["Anthropic clients", `export ANTHROPIC_BASE_URL=${baseUrl.replace(/\/v1$/, "")}`],
  ].map(([title, line]) => {
    const button = {
      class: "quiet",
      "aria-label": `Copy the line for ${title}`,
      onclick: () => copy(line, "the line"),
    };
    return h(
      "div",
      "",
      h("h3", "label", title),
      h("p", "card", h("code", "", line), h("button", button, icon("copy"))),
    );
  });
  return state(
    "pulse",
    "Waiting for the first turn",
    h("p", "", "Point a harness at corrigo. Its turns appear here as they end."),
    h("div", "lines", lines),
    h("p", "", "With no model at hand, ", h("code", "", "corrigo demo --serve"), " opens an inspector with traffic."),
  );
}
