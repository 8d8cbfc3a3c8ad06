// What has happened, newest first.

import { get } from "../api.js";
import { h } from "../dom.js";
import { moment, number } from "../format.js";
import { empty, heading, loaded, prose, search, showMore } from "../parts.js";

const KEPT = 2000;
const AT_A_TIME = 100;

export default function events(page) {
  const { workload } = page.query;
  const latest = followEvents(page, workload, KEPT);
  let limit = AT_A_TIME;

  function results(all) {
    const words = (page.query.search ?? "").toLowerCase().split(/\s+/);
    const found = all.filter((event) =>
      words.every((word) => `${event.workload ?? ""} ${event.message}`.toLowerCase().includes(word)),
    );
    if (!all.length) return empty("Nothing has happened yet", "Starts, stops, changes and failures are listed here.");
    return [
      found.length ? eventList(found.slice(-limit)) : empty("No event matches"),
      showMore(limit, found.length, () => (limit += 2 * AT_A_TIME)),
      all.length === KEPT &&
        limit >= found.length &&
        h("p.muted", prose(`The last ${number(KEPT)} events are looked at here. \`stoker events\` has earlier ones.`)),
    ];
  }

  return () => [
    heading(workload ? `Events of ${workload}` : "Events", {
      back: workload && ["All events", "#/events"],
      actions: search("Search events", page.query.search, (text) => page.setQuery({ search: text })),
    }),
    h(".panel", loaded(latest, results)),
  ];
}

/** A poll of the last few, oldest first. It asks only for those that it lacks. */
export function followEvents(page, workload, limit) {
  return page.poll(async (known = []) => {
    const more = await get("events", { workload, limit, after: known.at(-1)?.id });
    return [...known, ...more].slice(-limit);
  });
}

export function eventList(oldestFirst, { isBrief = false, isOfOne = false } = {}) {
  return h(
    "ul.events",
    oldestFirst
      .toReversed()
      .map(({ id, time, workload, message }) =>
        h(
          "li",
          { key: id },
          h("time.muted", { datetime: time, title: new Date(time).toLocaleString() }, moment(time)),
          h(
            "span",
            { class: isBrief && "why", title: isBrief && message },
            workload && !isOfOne ? withSubject(workload, message) : prose(message),
          ),
        ),
      ),
  );
}

function withSubject(workload, message) {
  const link = h("a", { href: `#/events?workload=${encodeURIComponent(workload)}` }, workload);
  const namesItsRun = message.startsWith(`${workload}#`) || message.startsWith(`${workload}.`);
  return [link, prose(namesItsRun ? message.slice(workload.length) : ` ${message}`)];
}
