// Cost over time, as stacked bars or as a table.

import { linearScale } from "../charts-scale.js";
import { stackedBars } from "../charts.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { choice, panel, table } from "../parts.js";
import { amountColumns, partsOf, swatch, USES } from "./cost-uses.js";

const inUtc = (options) => new Intl.DateTimeFormat("en-GB", { ...options, timeZone: "UTC" });
const CLOCK = { hour: "2-digit", minute: "2-digit" };
const DAY = { day: "numeric", month: "short" };
// For a tick and in full, by the length of a line's name: a year, a month, a day or an hour.
const FORMATS = {
  4: [inUtc({ year: "numeric" }), inUtc({ year: "numeric" })],
  7: [inUtc({ month: "short" }), inUtc({ month: "long", year: "numeric" })],
  10: [inUtc(DAY), inUtc({ weekday: "short", ...DAY })],
  17: [inUtc(CLOCK), inUtc({ ...DAY, ...CLOCK })],
};
const timeOf = ({ name }, isInFull) => FORMATS[name.length][Number(isInFull)].format(new Date(name));

export function timeView() {
  let shape = "chart";
  let picked;

  function bars(cost, unit) {
    const line = cost.groups.find((each) => each.name === picked);
    const y = linearScale(
      cost.groups.map((each) => unit.of(each, "total") ?? 0),
      { fromZero: true },
    );
    return [
      h(
        ".cost-readout",
        { role: "status", "aria-live": line ? "polite" : "off" },
        h("strong", line ? timeOf(line, true) : "Whole period"),
        [...USES, ["total", "Total"]].map(([use, title]) =>
          h("span", use !== "total" && swatch(use), h("span.muted", title), " ", unit.text(line ?? cost, use)),
        ),
      ),
      stackedBars({
        label: `${unit.name} by ${cost.by}`,
        bars: cost.groups.map((each) => ({ key: each.name, label: timeOf(each, false), parts: partsOf(each, unit) })),
        y: { ...y, text: (tick) => number(tick, 8) },
        picked,
        onPick: (name) => (picked = name),
      }),
    ];
  }

  function rows(cost, unit) {
    const columns = [
      { title: "UTC", class: "tight", cell: (line) => timeOf(line, true) },
      ...amountColumns(unit, () => false),
    ];
    return h(
      ".cost-rows",
      { tabindex: 0 },
      table(`${unit.name} by ${cost.by}`, columns, cost.groups.toReversed(), (line) => line.name),
    );
  }

  return (cost, unit, units) =>
    panel(
      "Over time",
      {
        note: `${unit.name} by ${cost.by}`,
        actions: [
          units,
          choice(
            "Show it as",
            [
              ["chart", "Chart"],
              ["table", "Table"],
            ],
            shape,
            (value) => (shape = value),
          ),
        ],
      },
      (shape === "chart" ? bars : rows)(cost, unit),
    );
}
