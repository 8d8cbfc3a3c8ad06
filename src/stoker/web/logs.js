// A log that follows its end, unless the reader has scrolled away from it.

import { get } from "./api.js";
import { h } from "./dom.js";
import { empty, loaded } from "./parts.js";

const KEPT_LINES = 1000;
const LONGEST_LINE = 4000;
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** Call it once, as the page opens, with a route that answers views.Logs. It gives the view. */
export function logViewer(page, route, label = "Log") {
  let isFollowing = true;
  let top = 0;

  const log = page.poll(async ({ lines = [], cursor, total = 0 } = {}) => {
    const more = await get(route, { after: cursor, lines: KEPT_LINES });
    const added = more.lines.map((line, index) => h("div", { key: total + index }, readable(line)));
    const kept = isFollowing ? KEPT_LINES : 5 * KEPT_LINES;
    return { lines: [...lines, ...added].slice(-kept), cursor: more.cursor, total: total + added.length };
  }, 1);

  function onscroll({ target }) {
    const isAtEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 8;
    isFollowing = isAtEnd || (isFollowing && target.scrollTop >= top);
    top = target.scrollTop;
  }

  function drawn(node) {
    const selection = getSelection();
    if (isFollowing && (selection.isCollapsed || !node.contains(selection.anchorNode)))
      node.scrollTop = node.scrollHeight;
  }

  return () =>
    loaded(log, ({ lines }) => {
      if (!lines.length) return empty("Nothing printed yet");
      return h(
        ".log-frame",
        h(".log", { role: "log", "aria-live": "off", "aria-label": label, tabindex: 0, onscroll, drawn }, lines),
        !isFollowing && h("button.small", { onclick: () => (isFollowing = true) }, "Follow"),
      );
    });
}

function readable(line) {
  const last = line.replace(TERMINAL_CODES, "").trimEnd().split("\r").at(-1); // as a terminal shows a progress bar
  return last.length > LONGEST_LINE ? `${last.slice(0, LONGEST_LINE)}…` : last;
}
