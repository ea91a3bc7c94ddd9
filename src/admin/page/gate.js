// What a visitor without the token sees.

import { json } from "./api.js";
import { h } from "./dom.js";
import { state } from "./feedback.js";

/** @typedef {keyof typeof PROBLEMS} Refusal */

const PROBLEMS = {
  none: "",
  wrong: "That token is not this corrigo's. Unless one is configured, it changes at each start.",
  restarted: "corrigo has restarted, and has a new token.",
};

/**
 * @param {Refusal} refusal Why the visitor is here.
 * @param {() => void} enter Runs once the token is accepted.
 */
export function gate(refusal, enter) {
  const field = h("input", { type: "password", "aria-label": "Token", placeholder: "Token or URL", required: true });
  const problem = h("p", { class: "problem", role: "alert" }, PROBLEMS[refusal]);

  /** @param {SubmitEvent} event */
  function submit(event) {
    event.preventDefault();
    const typed = field.value.trim();
    const token = new URLSearchParams(/\?[^#]*/.exec(typed)?.[0]).get("token") ?? typed;
    json(`flights?${new URLSearchParams({ token })}`).then(enter, (error) => {
      problem.textContent = error.status === 401 ? PROBLEMS.wrong : error.message;
      field.select();
    });
  }

  return state(
    "lock",
    "The inspector needs its token",
    h("p", "", "Open the URL that corrigo printed when it started, or paste it here. ", [
      "If you set ",
      h("code", "", "CORRIGO_ADMIN_TOKEN"),
      ", that is the token.",
    ]),
    h("form", { onsubmit: submit }, field, h("button", "primary", "Open")),
    problem,
  );
}
