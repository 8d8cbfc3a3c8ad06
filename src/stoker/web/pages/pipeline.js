// A pipeline's steps, as a graph and as a table.

import { h } from "../dom.js";
import { count, NONE } from "../format.js";
import { choice, panel, prose, table } from "../parts.js";
import { graphView } from "./pipeline-graph.js";
import { costText } from "./run-cost.js";
import { cards, figureColumn, runBadge, runLink, tally, timeTaken } from "./run-parts.js";

const MOST_NAMED = 4;
const MOST_CALLED_OUT = 3;

export function pipelineView() {
  const graph = graphView();
  let shape = "graph";

  return (run, cost) => {
    const costOf = (step) => cost?.steps.has(step.name) && costText(cost.steps.get(step.name));
    const shapes = [
      ["graph", "Graph"],
      graph.isWorthShrinking(run.parts) && ["whole", "Whole graph"],
      ["table", "Table"],
    ].filter(Boolean);
    if (!shapes.some((each) => each[0] === shape)) shape = "graph";
    const actions = choice("Show the steps as", shapes, shape, (value) => (shape = value));
    return panel(
      "Steps",
      { note: tally(run.parts), actions },
      shape === "table"
        ? stepTable(run.parts, costOf)
        : [graph.view(run.parts, costOf, shape === "whole"), troubles(run.parts)],
    );
  };
}

/** A box has no room for why its step waits or has failed. */
function troubles(steps) {
  const found = ["failed", "queued", "running"].flatMap((state) =>
    steps.filter((step) => step.state === state && step.detail),
  );
  return (
    found.length > 0 &&
    h(
      "ul.step-troubles",
      found
        .slice(0, MOST_CALLED_OUT)
        .map((step) =>
          h(
            "li",
            { key: step.name },
            runBadge(step.state),
            " ",
            runLink(step.run, step.name),
            " ",
            h("span.muted", prose(step.detail)),
          ),
        ),
      found.length > MOST_CALLED_OUT && h("li.muted", `The table has ${found.length - MOST_CALLED_OUT} more.`),
    )
  );
}

function stepTable(steps, costOf) {
  const after = ({ after: names }) =>
    names.length > MOST_NAMED
      ? h("span", { title: names.join(", ") }, count(names.length, "step"))
      : names.join(", ") || NONE;
  return h(
    ".run-list",
    table(
      "Steps",
      [
        { title: "Step", class: "named", cell: (step) => runLink(step.run, step.name) },
        { title: "State", class: "tight", cell: (step) => runBadge(step.state) },
        { title: "Detail", class: "told", cell: (step) => step.detail && h(".remark", prose(step.detail)) },
        { title: "After", optional: true, cell: after },
        figureColumn("GPUs", (step) =>
          step.wants_gpu && !step.gpus.length ? h("span.muted", "asks for a GPU") : cards(step),
        ),
        figureColumn("Duration", timeTaken),
        figureColumn("Cost", (step) => (costOf(step) ? [h("span.only-narrow", "cost "), costOf(step)] : NONE)),
      ],
      steps,
      (step) => step.name,
    ),
  );
}
