// The period's cost by workload, owner, pool and so on.

import { strip } from "../charts.js";
import { h } from "../dom.js";
import { showMore, table, tag } from "../parts.js";
import { amountColumns, partsOf } from "./cost-uses.js";

const SHOWN = 20;

export function breakdownView() {
  let shown = SHOWN;

  return ({ by, groups }, unit, query) => {
    const amount = (line) => unit.of(line, "total") ?? 0;
    const lines = groups.filter((line) => line.total || line.gpu_hours.total).sort((a, b) => amount(b) - amount(a));
    const isMixed = lines.some((line) => !line.is_simulated);
    function name(line) {
      if (!line.name) return h("span.muted", "No workload");
      if (!["workload", "pool"].includes(by) || query[by]) return line.name;
      return h(
        "a",
        {
          href: `#/cost?${new URLSearchParams({ ...query, [by]: line.name, by: by === "pool" ? "workload" : "step" })}`,
        },
        line.name,
      );
    }
    const bar = (line) => strip(partsOf(line, unit), amount(lines[0]));
    const columns = [
      {
        title: by[0].toUpperCase() + by.slice(1),
        class: "named",
        cell: (line) => [
          name(line),
          " ",
          isMixed && line.is_simulated && tag("simulated"),
          h(".only-narrow", bar(line)),
        ],
      },
      { title: h("span.unseen", "In proportion"), optional: true, class: "cost-strip", cell: bar },
      ...amountColumns(unit, (use) => use !== "idle"),
    ];
    return [
      table(`${unit.name} by ${by}`, columns, lines.slice(0, shown), (line) => line.name),
      showMore(shown, lines.length, () => (shown += 100)),
    ];
  };
}
