// What a team leaves open: the cards, what waits, what has failed, and what it costs.

import { get } from "../api.js";
import { h } from "../dom.js";
import { dotted, gpuHours, money, number, percent } from "../format.js";
import { empty, heading, loaded, panel, prose, stat, when } from "../parts.js";
import { addressOf } from "../router.js";
import { budgets } from "./budgets.js";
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
      budgets(cost.data?.budgets ?? [], all("#/cost", "Cost")),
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
