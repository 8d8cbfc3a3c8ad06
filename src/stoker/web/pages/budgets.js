// How the budgets stand, on the overview and on the page of cost.

import { h } from "../dom.js";
import { gpuHours, money } from "../format.js";
import { badge, panel, toneOf, when } from "../parts.js";

const PERIODS = { day: "today", week: "this week", month: "this month" };

export function budgets(found, header = {}) {
  return found.length > 0 && panel("Budgets", header, h("ul.budgets", found.map(budget)));
}

function budget({ pool, limit, unit, period, spent, state, stops_work, resets_at }) {
  const name = pool === null ? "Whole server" : `Pool ${pool}`;
  const amount =
    unit === "money" ? `${money(spent)} of ${money(limit)}` : `${gpuHours(spent)} of ${gpuHours(limit)} GPU-hours`;
  const text = `${amount} ${PERIODS[period]}`;
  const effect =
    state === "spent"
      ? `New work is refused${stops_work ? ", and running work is stopped" : ""}.`
      : `At the limit, ${stops_work ? "running work is stopped too" : "new work is refused"}.`;
  const meter = {
    role: "meter",
    "aria-label": name,
    "aria-valuemin": 0,
    "aria-valuemax": limit,
    "aria-valuenow": Math.min(spent, limit),
    "aria-valuetext": text,
  };
  const width = `${limit > 0 ? 100 * Math.min(1, spent / limit) : 100}%`;
  return h(
    "li",
    { key: `${pool} ${unit} ${period}` },
    h(".row", h("strong", name), badge(state), h("span.figures", text)),
    h(`.fill.${toneOf(state)}`, meter, h("i", { style: { width } })),
    h(".remark", `${effect} Resets `, when(resets_at), "."),
  );
}
