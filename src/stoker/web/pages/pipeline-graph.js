// Draws a pipeline's steps, across or downwards: whichever needs less scrolling.

import { h, redraw } from "../dom.js";
import { count } from "../format.js";
import { arrange, spread } from "./pipeline-layout.js";
import { glyph, holdsCards, runAddress, timeTaken, toneOfRun } from "./run-parts.js";

const MOST_ROOMY = 24; // steps, above which each has a single line
const MARGIN = 12;
const TIP = 8; // an edge runs straight for this long before its arrow
const LETTER = 7.6; // of the monospaced names
const FRAME_HEIGHT = 560;

export function graphView() {
  let layouts;
  let frameWidth = innerWidth - 90;
  let centredOn = null;
  const resizes = new ResizeObserver(([{ target }]) => {
    frameWidth = target.offsetWidth || frameWidth;
    redraw();
  });

  function layoutFor(steps) {
    layouts ??= bothWays(steps);
    const scrolling = ({ width, height }) =>
      Math.max(1, width / frameWidth) ** 1.5 * Math.max(1, height / FRAME_HEIGHT);
    const [across, downwards] = layouts;
    return scrolling(downwards) < scrolling(across) && across.width > frameWidth * 1.25 ? downwards : across;
  }

  function view(steps, costOf, isWhole) {
    const layout = layoutFor(steps);
    const { width, height, box, corners, edges } = layout;
    const states = new Map(steps.map((step) => [step.name, step.state]));
    const fitting = Math.min(1, (frameWidth - 2) / width);
    const scale = isWhole ? wholeScale(layout) : fitting >= 0.8 ? fitting : 1;

    // It opens on what matters most, and is then the reader's to scroll.
    function drawn(frame, isNew) {
      if (isNew) resizes.observe(frame);
      if (!isNew && centredOn?.layout === layout && centredOn.isWhole === isWhole) return;
      centredOn = { layout, isWhole };
      const step =
        ["running", "failed", "queued"].map((state) => steps.find((each) => each.state === state)).find(Boolean) ??
        steps[0];
      const [x, y] = corners.get(step.name);
      frame.scrollTo(
        scale * (x + box.width / 2) - frame.clientWidth / 2,
        scale * (y + box.height / 2) - frame.clientHeight / 2,
      );
    }

    const edgeClass = ({ from, to }) =>
      states.get(to) === "running" ? "live" : ["succeeded", "reused"].includes(states.get(from)) ? "passed" : "ahead";
    return h(
      ".graph",
      {
        role: "group",
        "aria-label": `Graph of ${count(steps.length, "step")}`,
        tabindex: 0,
        style: { "max-height": `${FRAME_HEIGHT}px` },
        drawn,
      },
      h(
        "svg",
        { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale), height: Math.floor(height * scale) },
        h(
          "g.edges",
          { "aria-hidden": true },
          edges.map((edge) => h("path", { class: edgeClass(edge), d: edge.d })),
        ),
        layout.order.map((name) =>
          node(
            steps.find((step) => step.name === name),
            corners.get(name),
            box,
            costOf,
          ),
        ),
      ),
    );
  }

  // Not if it fits anyway, nor if it would shrink to specks.
  function isWorthShrinking(steps) {
    const scale = wholeScale(layoutFor(steps));
    return scale > 0.15 && scale < 0.8;
  }

  const wholeScale = ({ width, height }) => Math.min(1, (frameWidth - 2) / width, (FRAME_HEIGHT - 2) / height);

  return { view, isWorthShrinking };
}

function bothWays(steps) {
  const { layers, edges } = arrange(steps);
  const isRoomy = steps.length <= MOST_ROOMY;
  const letters = Math.min(24, Math.max(...steps.map((step) => step.name.length)));
  const box = {
    isRoomy,
    letters,
    width: Math.ceil(Math.max(isRoomy ? 204 : 0, letters * LETTER + 84)),
    height: isRoomy ? 56 : 28,
  };
  return [true, false].map((isAcross) => {
    const [along, side] = isAcross ? [box.width, box.height] : [box.height, box.width];
    const gap = isAcross ? 56 : 40;
    const { places, breadth } = spread(layers, side, isRoomy ? 14 : 8);
    const turned = (deep, wide) => (isAcross ? [deep, wide] : [wide, deep]).map((each) => Math.round(each + MARGIN));
    const start = (point) => point.depth * (along + gap);
    const curve = (from, to) => {
      const [middle, end] = [start(to) - (gap + TIP) / 2, start(to) - TIP];
      const [out, into] = [places.get(from), places.get(to)];
      return `C${turned(middle, out)} ${turned(middle, into)} ${turned(end, into)}L${turned(start(to), into)}`;
    };
    const line = (path) =>
      path
        .slice(1)
        .map((to, at) => `${at ? "L" : "M"}${turned(start(to) - gap, places.get(path[at]))}${curve(path[at], to)}`)
        .join("");
    const tip = (end) => {
      const [deep, wide] = [start(end), places.get(end)];
      return `M${turned(deep - 5, wide - 4)}L${turned(deep, wide)} ${turned(deep - 5, wide + 4)}`;
    };
    const named = layers.flat().filter((point) => point.name !== null);
    const [width, height] = turned(layers.length * (along + gap) - gap + MARGIN, breadth + MARGIN);
    return {
      width,
      height,
      box,
      order: named.map((point) => point.name),
      corners: new Map(named.map((point) => [point.name, turned(start(point), places.get(point) - side / 2)])),
      edges: edges.map(({ from, to, path }) => ({ from, to, d: line(path) + tip(path.at(-1)) })),
    };
  });
}

function node(step, [x, y], { isRoomy, letters, width, height }, costOf) {
  const [time, cost, isHolding] = [
    step.started_at && step.state !== "reused" && timeTaken(step),
    costOf(step),
    holdsCards(step),
  ];
  const gpus =
    step.gpus.length > 0
      ? `${isHolding ? "holds" : "held"} ${count(step.gpus.length, "GPU")}`
      : step.wants_gpu && "asks for a GPU";
  const told = [
    `${step.name}: ${step.state}`,
    time,
    gpus,
    cost && `cost ${cost}`,
    step.detail,
    step.after.length > 0 && `after ${step.after.join(", ")}`,
  ]
    .filter(Boolean)
    .join("; ");
  const first = isRoomy ? 19 : 14;
  const half = Math.floor(letters / 2);
  const name = step.name.length > letters ? `${step.name.slice(0, half - 1)}…${step.name.slice(-half)}` : step.name;
  const attributes = {
    key: step.name,
    class: `${toneOfRun(step.state)} is-${step.state}`,
    transform: `translate(${x} ${y})`,
    "aria-label": told,
  };
  return h(
    step.run ? "a.step" : "g.step",
    { ...attributes, ...(step.run ? { href: runAddress(step.run) } : { role: "img" }) },
    h("title", told),
    h("rect.box", { width, height, rx: 7 }),
    glyph(step.state, { transform: `translate(17 ${first})` }),
    h("text.name", { x: 31, y: first + 4.5 }, name),
    gpus &&
      h(
        "g.gpu",
        { class: isHolding && "held", transform: `translate(${width - 48} ${first - 8})` },
        h("rect", { width: 41, height: 16, rx: 4 }),
        h("text", { x: 20.5, y: 11.5 }, step.gpus.length > 1 ? `${step.gpus.length} GPU` : "GPU"),
      ),
    isRoomy &&
      h(
        "text.told",
        { x: 11, y: 44 },
        [cost?.length > 7 && time ? null : step.state, time].filter(Boolean).join(" · "),
      ),
    isRoomy && cost && h("text.cost", { x: width - 8, y: 44 }, cost),
  );
}
