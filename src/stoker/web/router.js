// Which page is open. Addresses are fragments, such as #/endpoints/ranker?tab=logs.

import { redraw } from "./dom.js";
import { Poll } from "./polling.js";

/** What a page's function is given. Its polls end when another page opens. */
export class Page {
  title = null;
  view = () => null;
  #cleanUps = [];

  constructor(params, query) {
    this.params = params;
    this.query = query;
  }

  poll(load, seconds = 2) {
    const poll = new Poll(load, seconds);
    this.onClose(() => poll.stop());
    return poll;
  }

  onClose(cleanUp) {
    this.#cleanUps.push(cleanUp);
  }

  /** Keeps a choice in the address, without opening the page again. An empty value removes it. */
  setQuery(changes) {
    this.query = Object.fromEntries(Object.entries({ ...this.query, ...changes }).filter(([, value]) => value));
    const search = new URLSearchParams(this.query).toString();
    history.replaceState(null, "", `#/${current().path}${search && "?"}${search}`);
    redraw();
  }

  close() {
    this.#cleanUps.forEach((cleanUp) => cleanUp());
  }
}

export function current() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { path, query: Object.fromEntries(new URLSearchParams(search)) };
}

/** The values of the pattern's :names, or null if the path is another. */
export function match(pattern, path) {
  const found = path.match(new RegExp(`^${pattern.replace(/:(\w+)/g, "(?<$1>[^/]+)")}/?$`));
  if (!found) return null;
  try {
    return Object.fromEntries(
      Object.entries(found.groups ?? {}).map(([name, value]) => [name, decodeURIComponent(value)]),
    );
  } catch {
    return null;
  }
}

/** The page of a views.Workload, or of anything else with its `kind` and `name`. A run's name is its label. */
export function addressOf({ kind, name }) {
  const escaped = encodeURIComponent(name);
  if (kind === "run") return `#/jobs/${name.split("#").at(-1)}`;
  if (kind === "endpoint") return `#/endpoints/${escaped}`;
  return kind === "notebook" ? "#/notebooks" : `#/jobs?name=${escaped}`;
}
