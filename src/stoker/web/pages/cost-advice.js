// What was saved, what was wasted, and what would save more.

import { copyButton } from "../acting.js";
import { h } from "../dom.js";
import { gpuHours, money, percent } from "../format.js";
import { empty, panel, prose, tag } from "../parts.js";
import { addressOf } from "../router.js";

const WASTE_SHOWN = 2;
const hours = (amount) => [gpuHours(amount), h("small", " GPU-h")];
const toCopy = (text, label) => h(".cost-line", h("pre", text), copyButton(text, label));

export function savings({ total, gpu_hours: spent, savings: saved }, isOfAWorkload) {
  const item = (label, value, note) =>
    h("div", { key: label }, h("dt", label), h("dd.amount", value), h("dd.remark", note));
  const [used, alwaysOn] =
    saved.always_on === null ? [spent.total, spent.total + saved.stopped_gpu_hours] : [total, saved.always_on];
  const stopped =
    saved.stopped_gpu_hours || saved.bill_stopped
      ? `Machines were off for ${gpuHours(saved.stopped_gpu_hours)} GPU-hours.`
      : "No machine was stopped.";
  return panel(
    "Savings",
    {},
    h(
      "dl.cost-savings",
      item("GPU freed", hours(saved.freed_gpu_hours), "Left to others by sleeping. On its own, that saves no money."),
      !isOfAWorkload && [
        item(
          "Bill stopped",
          saved.bill_stopped === null ? hours(saved.stopped_gpu_hours) : money(saved.bill_stopped),
          stopped,
        ),
        item(
          "Always on",
          saved.always_on === null ? hours(alwaysOn) : money(alwaysOn),
          `The cost if no machine had stopped.${used < alwaysOn ? ` You used ${percent(used / alwaysOn)} of that.` : ""}`,
        ),
      ],
    ),
  );
}

export function waste(found) {
  const item = (each) =>
    h(
      "li",
      { key: each.what },
      h(
        ".cost-item",
        h("strong", prose(each.what), " ", each.stops_the_bill && tag("the fix lowers the bill")),
        h("span.amount", each.cost === null ? hours(each.gpu_hours) : money(each.cost)),
      ),
      h("p.muted", prose(each.fix)),
      each.line && toCopy(each.line, `Copy the line for ${each.workload ?? each.pool}`),
    );
  const [first, rest] = [found.slice(0, WASTE_SHOWN), found.slice(WASTE_SHOWN)];
  return panel(
    "Largest waste",
    {},
    found.length
      ? h("ul.cost-items", first.map(item))
      : empty("No waste found", "No card stood idle for long enough to name."),
    rest.length > 0 && h("details", h("summary", `${rest.length} more`), h("ul.cost-items", rest.map(item))),
  );
}

export function proposals(found) {
  const item = (each) =>
    h(
      "li",
      { key: each.workload },
      h(
        ".cost-item",
        h("strong", h("a", { href: addressOf({ kind: "endpoint", name: each.workload }) }, each.workload)),
        h("span.amount", gpuHours(each.gpu_hours_freed), h("small", " GPU-h freed a month")),
      ),
      h("p.muted", prose(each.note)),
      toCopy(each.lines.join("\n"), `Copy the schedule for ${each.workload}`),
    );
  return found.length > 0 && panel("Proposed schedules", {}, h("ul.cost-items", found.map(item)));
}
