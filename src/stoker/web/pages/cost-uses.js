// The four uses of a card's time, and the two units that they are shown in.

import { h } from "../dom.js";
import { gpuHours, money, NONE } from "../format.js";

export const USES = [
  ["busy", "Busy"],
  ["idle", "Idle"],
  ["starting", "Starting"],
  ["unallocated", "Unallocated"],
];

/** Less rounds to nothing, as do the seconds between a server's first start and the apply that prices its cards. */
export const LEAST_HOURS = 0.005;

/** `of` is null where there is no price, and `text` then gives the GPU-hours. */
export const MONEY = {
  name: "Cost",
  of: (line, use) => line[use],
  text: (line, use) =>
    line[use] !== null ? money(line[use]) : line.gpu_hours[use] ? `${gpuHours(line.gpu_hours[use])} GPU-h` : NONE,
};
export const HOURS = {
  name: "GPU-hours",
  of: (line, use) => line.gpu_hours[use],
  text: (line, use) => gpuHours(line.gpu_hours[use]),
};

export const partsOf = (line, unit) => USES.map(([use]) => [`use-${use}`, unit.of(line, use) ?? 0]);
export const swatch = (use) => h(`i.cost-swatch.use-${use}`);

export function amountColumns(unit, isOptional) {
  function total(line) {
    const isPartly = unit === MONEY && line.total !== null && line.gpu_hours.unpriced >= LEAST_HOURS;
    return [
      h("strong", unit.text(line, "total")),
      isPartly && h(".remark", `+ ${gpuHours(line.gpu_hours.unpriced)} GPU-h`),
    ];
  }
  return [
    ...USES.map(([use, title]) => ({
      title: [swatch(use), title],
      numeric: true,
      optional: isOptional(use),
      cell: (line) =>
        h("span", { class: !unit.of(line, use) && !line.gpu_hours[use] && "muted" }, unit.text(line, use)),
    })),
    { title: unit === HOURS ? "GPU-hours" : "Total", numeric: true, cell: total },
  ];
}
