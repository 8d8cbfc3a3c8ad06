// The form that starts a run of an applied job or pipeline.

import { action } from "../acting.js";
import { get, path, post } from "../api.js";
import { h } from "../dom.js";
import { callout, prose } from "../parts.js";
import { runAddress } from "./run-parts.js";

export function starter() {
  let form = null;

  function button({ name, revision }) {
    async function run() {
      const { spec } = (await get(path`workloads/${name}/revisions`)).find((each) => each.number === revision) ?? {};
      form = { name, defaults: spec?.parameters ?? {}, given: {}, problem: null, isSending: false };
    }
    return action("Run", { id: `run ${name}`, kind: "small", label: `Run ${name}`, run });
  }

  async function onsubmit(event) {
    event.preventDefault();
    const sent = form;
    if (sent.isSending) return;
    sent.isSending = true;
    try {
      // Only what was typed is sent, since a default is shown with its secrets masked.
      location.hash = runAddress((await post("runs", { name: sent.name, parameters: sent.given })).id);
    } catch (error) {
      Object.assign(sent, { problem: error.message, isSending: false });
    }
  }

  function field([name, fallback]) {
    const oninput = (event) => (form.given[name] = event.target.value);
    return h(
      "label",
      { key: name },
      name,
      h("input.mono", { value: `${fallback ?? ""}`, required: fallback === null, spellcheck: "false", oninput }),
    );
  }

  function dialog() {
    return (
      form &&
      h(
        "dialog.run-form",
        {
          "aria-labelledby": "run-form",
          onclose: () => (form = null),
          drawn: (node, isNew) => isNew && node.showModal(),
        },
        h(
          "form",
          { onsubmit },
          h("h2", { id: "run-form" }, `Run ${form.name}`),
          h("p.muted", "It joins the queue, as it was last applied."),
          Object.entries(form.defaults).map(field),
          h("div", { role: "alert" }, form.problem && callout("bad", prose(form.problem))),
          h(
            ".row",
            h("button", { type: "button", onclick: (event) => event.target.closest("dialog").close() }, "Go back"),
            h("button.primary", { "aria-disabled": form.isSending }, "Run"),
          ),
        ),
      )
    );
  }

  return { button, dialog };
}
