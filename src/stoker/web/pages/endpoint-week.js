// This week's open hours, over the requests that each time of the week has had.

import { h } from "../dom.js";
import { count, number } from "../format.js";
import { callout, panel, prose } from "../parts.js";

const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const DAY_MINUTES = 24 * 60;
const STEP_MINUTES = 15;

const clock = (minutes) => [Math.floor(minutes / 60), minutes % 60].map((part) => `${part}`.padStart(2, "0")).join(":");
const along = (minutes) => `${(100 * minutes) / DAY_MINUTES}%`;

export function weekPanel({ week, off_hours, workload: { schedule } }, traffic) {
  const outside = off_hours === "closed" ? "closed at other times" : "woken by requests at other times";
  const key = h(
    ".row.uses",
    h("span", h("i.key-mark.open"), "open"),
    h("span", h("i.key-mark.p50"), "requests, last 4 weeks"),
  );
  const requests = traffic?.zone === week.zone ? traffic.week : [];
  const most = Math.max(1, ...requests.flat());
  return panel(
    "Hours",
    { note: schedule ? `${schedule}, ${outside}` : "always open, shown in UTC", actions: key },
    h(
      ".week",
      DAYS.map((name, day) => [
        h("span", { class: day === week.today ? "today" : "muted", "aria-hidden": true }, name),
        dayRow(name, week.days[day], requests[day] ?? [], most, day === week.today ? week.minute : null),
      ]),
      h(
        ".hours.muted",
        { "aria-hidden": true },
        [0, 6, 12, 18, 24].map((hour) => h("span", clock(60 * hour))),
      ),
    ),
    traffic?.proposal
      ? callout(
          "info",
          h("strong", `Proposed hours: ${traffic.proposal.schedule}. `),
          prose(traffic.note),
          h("pre", traffic.proposal.lines.join("\n")),
        )
      : traffic && h("p.muted.aside", prose(traffic.note)),
  );
}

function dayRow(name, spans, requests, most, now) {
  const hours = spans.map((span) => span.map(clock).join(" to ")).join(", ");
  const total = requests.reduce((sum, each) => sum + each, 0);
  return h(
    ".day",
    { role: "img", "aria-label": `${name}: ${hours ? `open ${hours}` : "no hours"}; ${count(total, "request")}` },
    spans.map(([opens, closes]) =>
      h("i.open", {
        title: `${clock(opens)} to ${clock(closes)}`,
        style: { left: along(opens), width: along(closes - opens) },
      }),
    ),
    requests.map(
      (amount, step) =>
        amount > 0 &&
        h("i.requests", {
          title: `${name} ${clock(step * STEP_MINUTES)}: ${number(amount)}`,
          style: { left: along(step * STEP_MINUTES), height: `${(90 * amount) / most}%` },
        }),
    ),
    now !== null && h("i.now", { title: `Now, ${clock(now)}`, style: { left: along(now) } }),
  );
}
