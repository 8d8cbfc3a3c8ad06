// Charts in SVG. Across, all is in percent, so they fit any width while their text keeps its size.
// Each is one stop for the Tab key. The arrow keys or the pointer then pick an item, which its page spells out.

import { h } from "./dom.js";

const HEIGHT = 220;
const MOST_LABELS = 8;
const across = (part) => `${(100 * part).toFixed(3)}%`;
const down = (part) => Number((HEIGHT * (1 - part)).toFixed(2));

/** `bars` are {key, label, parts: [[class, value]]}. `y` is a scale with a `text` for its ticks. */
export function stackedBars({ label, bars, y, picked, onPick }) {
  const slot = 1 / Math.max(bars.length, 7);
  const every = Math.ceil(1 / slot / MOST_LABELS);
  const ticks = bars.map((bar, at) => [(at + 0.5) * slot, bar.label]).filter((_, at) => at % every === 0);
  const drawn = bars.map(({ key, parts }, at) => {
    let sum = 0;
    return h(
      "g.column",
      { key, class: key === picked && "picked" },
      h("rect.slot", { x: across(at * slot), width: across(slot), height: HEIGHT }),
      parts
        .filter(([, value]) => value > 0)
        .map(([name, value]) =>
          h("rect", {
            class: name,
            x: across((at + 0.14) * slot),
            width: across(0.72 * slot),
            y: down(y.at((sum += value))),
            height: (HEIGHT * y.at(value)).toFixed(2),
          }),
        ),
    );
  });
  const nearest = (x, _, width) => bars[Math.floor(x / width / slot)]?.key;
  return chart({ label, y, ticks, keys: bars.map((bar) => bar.key), nearest, picked, onPick }, drawn);
}

/** `points` are {key, x, y, mark}. One with no `y` is a cross above the plot. `trace` is steps, as [x, y] pairs. */
export function scatter({ label, points, x, y, trace = [], picked, onPick, onOpen }) {
  const left = (value) => 0.02 + 0.96 * x.at(value);
  const top = (value) => (value === null ? -16 : down(y.at(value)));
  const away = (point, atX, atY, width) => Math.hypot(left(point.x) * width - atX, top(point.y) - atY);
  function nearest(...pointer) {
    const found = points.reduce((best, point) => (away(point, ...pointer) < away(best, ...pointer) ? point : best));
    return away(found, ...pointer) < 30 ? found.key : undefined;
  }
  const line = (x1, y1, x2, y2) => h("line", { x1: across(left(x1)), y1: top(y1), x2: across(left(x2)), y2: top(y2) });
  const steps = trace
    .slice(1)
    .map(([toX, toY], at) => [line(...trace[at], toX, trace[at][1]), line(toX, trace[at][1], toX, toY)]);
  const marks = points.toReversed().map((point) =>
    // the first is on top
    h(
      "svg",
      { key: point.key, x: across(left(point.x)), y: top(point.y) },
      point.key === picked && h("circle.halo", { r: 10 }),
      mark(point.mark),
    ),
  );
  const every = Math.ceil(x.ticks.length / MOST_LABELS);
  const ticks = x.ticks.filter((_, at) => at % every === 0).map((tick) => [left(tick), x.text(tick)]);
  const keys = points.toSorted((a, b) => left(a.x) - left(b.x)).map((point) => point.key);
  return chart({ label, y, ticks, keys, nearest, picked, onPick, onOpen }, [h("g.trace", steps), marks]);
}

/** They differ in shape, not only in colour. */
function mark(name) {
  if (name === "cross") return h("path.mark-cross", { d: "M-4-4 4 4M4-4-4 4" });
  if (name === "best") return h("path.mark-best", { d: "M0-7.5 7.5 0 0 7.5-7.5 0Z" });
  return h(`circle.mark-${name}`, { r: name === "ring" ? 3.5 : 4 });
}

export const legendMark = (name) => h("svg.legend-mark", { viewBox: "-8 -8 16 16", "aria-hidden": true }, mark(name));

function chart({ label, y, ticks, keys, nearest, picked, onPick, onOpen }, content) {
  function onkeydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const [at, last] = [keys.indexOf(picked), keys.length - 1];
    const next = {
      ArrowLeft: at < 0 ? last : Math.max(at - 1, 0),
      ArrowRight: Math.min(at + 1, last),
      Home: 0,
      End: last,
      Escape: -1,
    }[event.key];
    if (event.key === "Enter" && at >= 0) onOpen?.(picked);
    if (next === undefined) return;
    event.preventDefault();
    onPick(keys[next]);
  }
  function under({ currentTarget, clientX, clientY }) {
    const box = currentTarget.firstChild.getBoundingClientRect();
    return nearest(clientX - box.left, clientY - box.top, box.width);
  }
  const onpointermove = (event) => onPick(under(event));
  const onpointerleave = (event) => event.pointerType === "mouse" && onPick(undefined);
  const onclick = (event) => event.pointerType !== "touch" && under(event) !== undefined && onOpen?.(under(event));
  const handlers = {
    onkeydown,
    onpointermove,
    onpointerdown: onpointermove,
    onpointerleave,
    onclick,
    onblur: () => onPick(undefined),
  };
  const margin = `${Math.max(...y.ticks.map((tick) => y.text(tick).length)) + 2}ch`;
  return h(
    ".chart",
    {
      role: "application",
      tabindex: 0,
      "aria-roledescription": "chart",
      "aria-label": `${label}. The arrow keys read its values.`,
      class: onOpen && keys.includes(picked) && "leads",
      style: { "padding-left": margin },
      ...handlers,
    },
    h(
      "svg",
      { height: HEIGHT, "aria-hidden": true },
      h(
        "g.grid",
        y.ticks.map((tick) => [
          h("line", { x1: 0, x2: "100%", y1: down(y.at(tick)), y2: down(y.at(tick)) }),
          h("text", { x: -8, y: down(y.at(tick)) + 4 }, y.text(tick)),
        ]),
      ),
      h(
        "g.ticks",
        { class: ticks.length > 4 && "many" },
        ticks.map(([at, text]) => h("text", { x: across(at), y: HEIGHT + 18 }, text)),
      ),
      content,
    ),
  );
}

/** One stacked bar on its side, for a row of a table. */
export function strip(parts, whole) {
  return h(
    ".strip",
    { "aria-hidden": true },
    parts
      .filter(([, value]) => value > 0)
      .map(([name, value]) => h("i", { class: name, style: { width: across(value / whole) } })),
  );
}
