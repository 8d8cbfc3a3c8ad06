// What a team leaves open: the cards, what waits, what has failed, and what it costs.

import { get } from "../api.js";
import { h } from "../dom.js";
import { dotted, gpuHours, money, number, percent } from "../format.js";
import { badge, empty, heading, loaded, panel, prose, stat, when } from "../parts.js";
import { addressOf } from "../router.js";
import { endpointTable, noEndpoints, STATES } from "./endpoints.js";
import { eventList } from "./events.js";
import { cardsPanel } from "./overview-cards.js";

const SHOWN = 8;

export default function overview(page) {
  const glance = page.poll(() => get("dashboard/overview"));
  const endpoints = page.poll(() => get("dashboard/endpoints", { order: "activity", limit: SHOWN }), 3);
  const events = page.poll(() => get("events", { limit: SHOWN }), 3);
  const cost = page.poll(() => get("cost", { by: "day", advice: false }), 30);
  const all = (address, text) => ({ actions: h("a", { href: address }, text) });

  return () => [
    h(".unseen", heading("Overview")),
    loaded(glance, (found) => [
      h(".stats", cardStat(found), endpointStat(endpoints.data), jobStat(found.jobs), costStats(cost)),
      cardsPanel(found),
      found.failed.count + found.waiting.count > 0 &&
        h(".columns", concerns("Failed", "bad", found.failed), concerns("Waiting", "warn", found.waiting)),
      cost.data?.budgets.length > 0 &&
        panel("Budgets", all("#/cost", "Cost"), h(".budget-meters", cost.data.budgets.map(budget))),
      h(
        ".columns",
        panel(
          "Endpoints",
          all("#/endpoints", "All endpoints"),
          loaded(endpoints, ({ rows }) => (rows.length ? endpointTable(rows, true) : noEndpoints())),
        ),
        panel(
          "Latest events",
          all("#/events", "All events"),
          loaded(events, (latest) =>
            latest.length ? eventList(latest, { isBrief: true }) : empty("Nothing has happened yet"),
          ),
        ),
      ),
    ]),
  ];
}

const outOf = (part, whole) => [number(part), h("small", ` of ${number(whole)}`)];

function cardStat({ cards, elsewhere }) {
  const held = cards.filter((card) => card.tenants.length).length;
  const more = elsewhere.reduce((sum, each) => sum + each.gpus, 0);
  const off = cards.filter((card) => card.is_away).length;
  const busy = cards.filter((card) => card.tenants.some(({ use }) => use === "busy")).length;
  const notes = [held && `${number(busy)} busy`, off && `${number(off)} off`, more && `${number(more)} elsewhere`];
  return stat(
    "GPUs held",
    cards.length ? outOf(held + more, cards.length + more) : number(more),
    dotted(...notes) || (cards.length ? "all free" : "no cards"),
  );
}

function endpointStat(endpoints) {
  if (!endpoints) return stat("Endpoints running", number(null));
  const { states, found } = endpoints;
  const others = STATES.filter((state) => state !== "running" && states[state]).map(
    (state) => `${number(states[state])} ${state}`,
  );
  return stat("Endpoints running", outOf(states.running ?? 0, found), dotted(...others));
}

const jobStat = ({ running = 0, queued = 0 }) => stat("Jobs running", number(running), `${number(queued)} queued`);

function costStats({ data, error }) {
  if (!data) return stat("This month", number(null), error && "can't be read");
  const isPriced = data.total !== null;
  const amounts = isPriced ? data : data.gpu_hours;
  const remarks = [isPriced ? "list-price estimate" : "no price is set", data.is_simulated && "simulated"];
  if (isPriced && data.gpu_hours.unpriced >= 0.01)
    remarks.push(`plus ${gpuHours(data.gpu_hours.unpriced)} GPU-hours with no price`);
  const shareOf = (use) => percent(amounts.total ? amounts[use] / amounts.total : null);
  return [
    stat(
      "This month",
      isPriced ? money(data.total) : [gpuHours(amounts.total), h("small", " GPU-hours")],
      remarks.filter(Boolean).join(" · "),
    ),
    stat(
      "Busy this month",
      shareOf("busy"),
      amounts.total > 0 && dotted(`${shareOf("idle")} idle`, `${shareOf("unallocated")} unallocated`),
    ),
  ];
}

function concerns(title, tone, { first, count }) {
  return (
    count > 0 &&
    panel(
      title,
      { note: number(count) },
      h(
        `ul.concerns.${tone}`,
        first.map((each) =>
          h(
            "li",
            { key: each.name },
            h("a", { href: addressOf(each) }, each.name),
            h("span.why", { title: each.why }, prose(each.why)),
            each.since && h("span.muted", when(each.since)),
          ),
        ),
      ),
      count > first.length && h("p.muted", `and ${number(count - first.length)} more`),
    )
  );
}

function budget({ pool, limit, unit, period, spent, state, resets_at }) {
  const name = pool ? `Pool ${pool}` : "Whole server";
  const amount =
    unit === "money" ? `${money(spent)} of ${money(limit)}` : `${gpuHours(spent)} of ${gpuHours(limit)} GPU-hours`;
  const tone = { ok: "good", warning: "warn", spent: "bad" }[state];
  return h(
    "div",
    { key: `${name} ${period} ${unit}` },
    h(
      ".row",
      h("strong", name),
      state !== "ok" && badge(state),
      h("span.muted", `${amount} this ${period} · resets `, when(resets_at)),
    ),
    h(
      `.fill.${tone}`,
      { "aria-hidden": true },
      h("i", { style: { width: percent(limit ? Math.min(spent / limit, 1) : 1) } }),
    ),
  );
}
