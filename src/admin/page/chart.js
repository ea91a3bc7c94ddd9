// The share of each outcome: as one bar, and as a column for each period.

/** @import { ModelHistory, Outcomes, Overview } from "./types.js" */
import { fill, h, sized } from "./dom.js";
import { OUTCOMES, modelLabel, modelName, moment, percent, plural, total } from "./format.js";
import { href } from "./route.js";

/** So that the first minutes of a journal are columns, not slabs. */
const FEWEST_PERIODS = 5;

/** @type {{model: string, time: number} | undefined} The period that the user points at. It outlasts a redraw. */
let pointed;

/**
 * The start of each period on the time axis, in milliseconds.
 * @param {Overview} overview
 */
export function periodsOf({ from, to, step_seconds }) {
  const step = step_seconds * 1000;
  const last = Math.floor(Date.parse(to) / step) * step;
  const length = Math.max(FEWEST_PERIODS, (last - Date.parse(from)) / step + 1);
  return Array.from({ length }, (_, index) => last - (length - 1 - index) * step);
}

/** @param {Outcomes} outcomes */
export function stack(outcomes) {
  const parts = OUTCOMES.map((name) => (outcomes[name] ? sized(h("span", name), { count: outcomes[name] }) : null));
  return h("div", "stack", parts);
}

/**
 * A model's card. Its legend tells of all turns, or of the period under the pointer or the arrow keys.
 * @param {ModelHistory} history
 * @param {number[]} periods
 * @param {import("./types.js").Scope} filter
 */
export function modelChart({ model, outcomes, points }, periods, filter) {
  const byTime = new Map(points.map((point) => [Date.parse(point.time), point.outcomes]));
  const [scope, legend] = [h("span", "muted"), h("p", "legend")];
  const columns = periods.map((time) => {
    const column = stack(byTime.get(time) ?? {});
    column.addEventListener("pointerenter", () => point(time));
    return column;
  });
  const plot = h(
    "div",
    {
      class: "plot",
      role: "slider",
      tabindex: "0",
      "aria-label": `Turns of ${modelName(model)} by period`,
      "aria-valuemax": String(periods.length - 1),
      "data-key": `plot ${model}`,
      onpointerleave: () => point(undefined),
      onblur: () => setTimeout(() => plot.isConnected && point(undefined)),
      onkeydown: step,
    },
    columns,
  );

  /** @param {number | undefined} time */
  function point(time) {
    pointed = time === undefined ? undefined : { model, time };
    describe();
  }

  function position() {
    return pointed?.model === model ? periods.indexOf(pointed.time) : -1;
  }

  function describe() {
    const index = position();
    const shown = index < 0 ? outcomes : (byTime.get(periods[index]) ?? {});
    const shares = OUTCOMES.flatMap((name) => {
      const count = shown[name];
      return count ? h("span", `key ${name}`, h("strong", "", percent(count, total(shown))), ` ${name}`) : [];
    });
    fill(scope, plural(total(shown), "turn"), index >= 0 && ` at ${moment(periods[index], "minute")}`);
    fill(legend, shares);
    columns.forEach((column, other) => column.classList.toggle("faded", index >= 0 && other !== index));
    plot.ariaValueNow = String(index < 0 ? periods.length - 1 : index);
    plot.ariaValueText = [scope, ...shares].map((part) => part.textContent).join(", ");
  }

  /** @param {KeyboardEvent} event */
  function step(event) {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!move) return;
    event.preventDefault();
    const index = position();
    point(index < 0 ? periods.at(-1) : (periods[index + move] ?? periods[index]));
  }

  describe();
  const link = h(
    "a",
    { href: href("turns", { model: modelName(model), ...filter }), "data-key": `model ${model}` },
    modelLabel(model),
  );
  const ticks = [periods[0], periods[periods.length >> 1]].map((time) => moment(time, "minute"));
  const axis = h(
    "p",
    "axis",
    [...ticks, "now"].map((tick) => h("span", "", tick)),
  );
  return h("article", "card model", h("header", "", h("h3", "", link), scope), plot, axis, legend);
}
