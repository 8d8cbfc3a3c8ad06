// Where the money goes. The period, the grouping, the unit and the filters are kept in the address.

import { get } from "../api.js";
import { h } from "../dom.js";
import { gpuHours, money, percent } from "../format.js";
import { callout, choice, empty, heading, loaded, panel, prose, stat, tag } from "../parts.js";
import { budgets } from "./budgets.js";
import { proposals, savings, waste } from "./cost-advice.js";
import { breakdownView } from "./cost-breakdown.js";
import { timeView } from "./cost-time.js";
import { HOURS, LEAST_HOURS, MONEY } from "./cost-uses.js";

const PERIODS = [
  ["today", "Today"],
  ["7d", "7 days"],
  ["30d", "30 days"],
  ["month", "This month"],
  ["last-month", "Last month"],
  ["year", "This year"],
];
const GROUPINGS = ["workload", "step", "owner", "project", "pool", "machine", "card"];
const DAY_MS = 86_400_000;
const DATES = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", year: "numeric", timeZone: "UTC" });

export default function (page) {
  function asked() {
    const { period, since, until, by, pool, workload } = page.query;
    return {
      period: period ?? (since || until ? null : "month"),
      since,
      until,
      by: GROUPINGS.includes(by) ? by : "workload",
      pool,
      workload,
    };
  }

  const poll = page.poll(async () => {
    const query = asked();
    const cost = await get("cost", query);
    const days = (Math.min(Date.now(), Date.parse(cost.until)) - Date.parse(cost.since)) / DAY_MS;
    const overTime = await get("cost", {
      ...query,
      by: days <= 2 ? "hour" : days <= 100 ? "day" : "month",
      advice: false,
    });
    return { cost, overTime, query };
  }, 15);
  const [overTimePanel, breakdownPanel] = [timeView(), breakdownView()];

  function choose(changes) {
    page.setQuery(changes);
    return poll.refresh();
  }

  function report({ cost, overTime }) {
    const unit = cost.total === null || page.query.unit === "hours" ? HOURS : MONEY;
    const units =
      cost.total !== null &&
      choice(
        "Unit",
        [
          ["", "Money"],
          ["hours", "GPU-hours"],
        ],
        unit === HOURS ? "hours" : "",
        (value) => page.setQuery({ unit: value }),
      );
    const groupings = choice(
      "Group by",
      GROUPINGS.map((each) => [each, each[0].toUpperCase() + each.slice(1)]),
      asked().by,
      (by) => choose({ by: by !== "workload" && by }),
    );
    const isEmpty = !cost.gpu_hours.total && !cost.total;
    const hasSaved = cost.savings.freed_gpu_hours > 0 || cost.savings.stopped_gpu_hours > 0;
    return [
      cost.is_widened &&
        callout("info", "The period was widened, since only the sums of older days and months are kept."),
      unpriced(cost),
      isEmpty
        ? h(
            ".panel",
            empty(
              "Nothing was spent in this period",
              "The time of every card and rented machine is recorded while the server runs.",
            ),
          )
        : [totals(cost, unit), overTimePanel(overTime, unit, units)],
      h(
        ".columns.cost-advice",
        (!isEmpty || hasSaved) && savings(cost, Boolean(asked().workload)),
        budgets(cost.budgets),
      ),
      h(".columns.cost-advice", !isEmpty && waste(cost.waste), proposals(cost.proposals)),
      !isEmpty && panel("Breakdown", { actions: groupings }, breakdownPanel(cost, unit, page.query)),
      h("p.muted.cost-basis", prose(cost.basis), " Days and months are UTC's."),
    ];
  }

  return () => {
    const query = asked();
    const isStale = Boolean(poll.data) && JSON.stringify(poll.data.query) !== JSON.stringify(query);
    if (isStale && poll.error) poll.data = undefined; // figures of another period must not pass for this one's
    const cost = poll.data?.cost;
    const filters = ["workload", "pool"]
      .filter((key) => query[key])
      .map((key) =>
        h(
          "button.small.cost-filter",
          { key, "aria-label": `Remove the filter ${key} ${query[key]}`, onclick: () => choose({ [key]: null }) },
          `${key}: ${query[key]} ×`,
        ),
      );
    return [
      heading("Cost", {
        beside: [
          tag("list-price estimate"),
          cost?.is_simulated && tag("simulated cards", "Some of these cards are not real"),
          filters,
        ],
        note: cost ? `${DATES.formatRange(new Date(cost.since), new Date(cost.until) - 1)}, UTC` : "\u00a0",
        actions: choice("Period", PERIODS, query.period, (period) =>
          choose({ period: period !== "month" && period, since: null, until: null }),
        ),
      }),
      cost ? h(".stack.cost", { "aria-busy": isStale }, loaded(poll, report)) : h(".panel", loaded(poll, report)),
    ];
  };
}

function unpriced({ total, gpu_hours: hours, unpriced_pools: pools }) {
  if (!hours.unpriced || (total !== null && !pools.length && hours.unpriced < LEAST_HOURS)) return null;
  const effect =
    total === null
      ? "This time had no price, so it is shown in GPU-hours."
      : `The money leaves out ${gpuHours(hours.unpriced)} GPU-hours that had no price.`;
  const named = `${pools.length > 1 ? "pools" : "pool"} ${pools.join(", ")}`;
  const fix = pools.length > 0 && ` To count money, give ${named} a \`price\` for each card-hour in stoker.yaml.`;
  return callout("info", effect, fix && prose(fix));
}

function totals(cost, unit) {
  const whole = unit.of(cost, "total");
  const value = (use) => (unit === HOURS || cost[use] === null ? hoursOf(use) : money(cost[use]));
  const hoursOf = (use) => [gpuHours(cost.gpu_hours[use]), h("small", " GPU-h")];
  const share = (use) => (unit.of(cost, use) === null ? "no price" : whole > 0 && percent(unit.of(cost, use) / whole));
  const part = (label, use, meaning) =>
    h(
      `.cost-part.use-${use}`,
      { key: use },
      stat(label, value(use), [share(use), meaning].filter(Boolean).join(" · ")),
    );
  return h(
    ".stats.cost-totals",
    stat(
      "Total",
      value("total"),
      unit === MONEY
        ? `${gpuHours(cost.gpu_hours.total)} GPU-hours`
        : cost.total === null
          ? "no price"
          : `costing ${money(cost.total)}`,
    ),
    part("Busy", "busy", "at work"),
    part("Idle", "idle", "held, unused"),
    part("Starting", "starting", "getting ready"),
    part("Unallocated", "unallocated", "held by no one"),
  );
}
