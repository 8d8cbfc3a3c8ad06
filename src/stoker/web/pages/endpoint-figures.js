// How long its requests and its wakes take.

import { h } from "../dom.js";
import { count, duration, moment } from "../format.js";
import { empty, panel } from "../parts.js";

const WAKES_SHOWN = 6;
const SOURCES = { template: "from memory", base: "loaded again", spawn: "cold start" };

export function latencyPanel({ latency: { requests, steps, p50, p95 }, step_seconds }) {
  if (!requests) return panel("Latency", {}, empty("No requests in the last 5 minutes"));
  const most = Math.max(...steps.map((step) => step.p95 ?? 0));
  const height = (seconds) => ({ height: `${(100 * seconds) / most}%` });
  const column = (step) =>
    h(
      "div",
      {
        title:
          step.requests > 0 &&
          `${count(step.requests, "request")}: median ${duration(step.p50)}, p95 ${duration(step.p95)}`,
      },
      step.requests > 0 && [h("i.p95", { style: height(step.p95) }), h("i.p50", { style: height(step.p50) })],
    );
  const key = h(".row.uses", h("span", h("i.key-mark.p50"), "median"), h("span", h("i.key-mark.p95"), "p95"));
  return panel(
    "Latency",
    { note: "waits for a wake included", actions: key },
    h(
      "figure.latency",
      { role: "img", "aria-label": `Median ${duration(p50)}, and 95% within ${duration(p95)}` },
      h(".scale", h("span", duration(most)), h("span", duration(most / 2)), h("span", "0")),
      h(".steps", steps.map(column)),
      h(".span", h("span", `${duration(steps.length * step_seconds)} ago`), h("span", "now")),
    ),
  );
}

export function wakesPanel({ wakes, workload: { last_wake } }) {
  if (!wakes.length) return panel("Wake times", {}, empty("It has not woken since the server started"));
  const shown = wakes.slice(-WAKES_SHOWN).reverse();
  const longest = Math.max(...shown.map((wake) => wake.seconds));
  const phases = Object.entries(last_wake?.phases ?? {})
    .filter(([, seconds]) => seconds >= 0.001)
    .map(([phase, seconds]) => `${phase.replaceAll("_", " ")} ${duration(seconds)}`);
  return panel(
    "Wake times",
    {},
    h(
      "ul.wakes",
      shown.map(({ at, source, seconds }) =>
        h(
          "li",
          h("time.muted", { datetime: at }, moment(at)),
          h("span.muted", SOURCES[source] ?? source),
          h(".fill", { "aria-hidden": true }, h("i", { style: { width: `${(100 * seconds) / longest}%` } })),
          h("span.numeric", duration(seconds)),
        ),
      ),
    ),
    phases.length > 0 && h("p.muted.aside", `In the last one: ${phases.join(" · ")}`),
  );
}
