// A sweep's trials: the best one, two plots of the metric, and a table.

import { figure, fittingScale, linearScale, namedScale } from "../charts-scale.js";
import { legendMark, scatter } from "../charts.js";
import { h } from "../dom.js";
import { NONE } from "../format.js";
import { empty, panel, prose, showMore, stat, table, tag } from "../parts.js";
import { runAddress, runBadge, runLink, secondsOf, tally, timeTaken } from "./run-parts.js";

const SHOWN = 15;
const LEGEND = [
  ["best", "best"],
  ["dot", "finished"],
  ["ring", "pruned, at its last report"],
  ["cross", "no result"],
];
const WORDS = new Intl.Collator("en", { numeric: true });

const numberOf = (trial) => Number(trial.name.match(/\d+$/)?.[0] ?? 0);
const hasResult = (trial) => trial.value !== null && ["succeeded", "reused"].includes(trial.state);
const isNumber = (text) => text?.trim() && Number.isFinite(Number(text));
const valueText = (trial) =>
  trial.value !== null ? figure(trial.value) : trial.detail?.endsWith("is NaN or infinite") ? "NaN" : NONE;
const pointText = (trial) =>
  Object.entries(trial.parameters)
    .map((pair) => pair.join("="))
    .join(", ");

export function sweepView(page) {
  const picks = {};
  let shown = SHOWN;

  function plot(id, label, trials, best, xOf, x, trace) {
    const markOf = (trial) =>
      trial === best ? "best" : trial.value === null ? "cross" : hasResult(trial) ? "dot" : "ring";
    const points = trials.map((trial) => ({ key: trial.run, x: xOf(trial), y: trial.value, mark: markOf(trial) }));
    const y = withText(fittingScale(trials.map((trial) => trial.value).filter((value) => value !== null)));
    const picked = trials.find((trial) => trial.run === picks[id]);
    const onOpen = (run) => (location.hash = runAddress(run));
    const legend = LEGEND.filter(([mark]) => points.some((point) => point.mark === mark));
    return [
      scatter({
        label,
        points,
        x: withText(x),
        y,
        trace,
        picked: picks[id],
        onPick: (run) => (picks[id] = run),
        onOpen,
      }),
      h(
        ".sweep-readout",
        h(
          "div",
          { role: "status" },
          picked && [h("strong", `${picked.name}: ${valueText(picked)}`), ` ${picked.state} · ${pointText(picked)}`],
        ),
        !picked &&
          h(
            ".row.muted",
            legend.map(([mark, text]) => h("span", legendMark(mark), text)),
            (x.isLog || y.isLog) && tag("log scale"),
          ),
      ),
    ];
  }

  function plots({ metric, parts }, best, names) {
    const ended = parts.filter((trial) => trial.value !== null || ["failed", "pruned"].includes(trial.state));
    if (!ended.some((trial) => trial.value !== null)) return null;
    const name = names.includes(page.query.against) ? page.query.against : names[0];
    const texts = ended.map((trial) => trial.parameters[name] ?? "");
    const isMeasure = texts.every(isNumber) && new Set(texts).size > 6;
    const against = isMeasure ? fittingScale(texts.map(Number)) : namedScale(texts.toSorted(compare));
    const picker = h(
      "select",
      { "aria-label": "Parameter", value: name, onchange: (event) => page.setQuery({ against: event.target.value }) },
      names.map((each) => h("option", { key: each }, each)),
    );
    const byTrial = linearScale(ended.map(numberOf), { isWhole: true });
    return h(
      ".columns.sweep-plots",
      panel(
        "By trial",
        { note: `${metric}, with the best so far` },
        plot("trial", `${metric} by trial`, ended, best, numberOf, byTrial, bestSoFar(parts)),
      ),
      panel(
        "By parameter",
        { note: `${metric} against ${name}`, actions: names.length > 1 && picker },
        plot(
          "parameter",
          `${metric} against ${name}`,
          ended,
          best,
          (trial) => (isMeasure ? Number : String)(trial.parameters[name] ?? ""),
          against,
        ),
      ),
    );
  }

  function trialTable({ metric, parts }, best, names) {
    // A parameter's name starts with a letter, so these can't be taken for one.
    const sortKeys = new Map([
      ["_rank", (trial) => parts.indexOf(trial)],
      ["_trial", numberOf],
      ["_time", secondsOf],
      ...names.map((name) => [name, (trial) => trial.parameters[name]]),
    ]);
    const [sort, isReversed] = [
      sortKeys.has(page.query.sort) ? page.query.sort : "_rank",
      Boolean(page.query.reversed),
    ];
    const keys = new Map(parts.map((trial) => [trial, sortKeys.get(sort)(trial)]));
    const sorted = parts.toSorted((a, b) => (isReversed ? -1 : 1) * compare(keys.get(a), keys.get(b)));
    const isHighestFirst = best?.value > parts.findLast(hasResult)?.value;
    function sorter(key, text) {
      const order = key === "_rank" ? ["best first", "best last"] : ["ascending", "descending"];
      const falls = isReversed !== (key === "_rank" && isHighestFirst);
      const onclick = () =>
        page.setQuery({ sort: key !== "_rank" && key, reversed: key === sort && !isReversed && "yes" });
      return h(
        "button.sorter",
        {
          "aria-label": key === sort ? `${text}, sorted ${order[Number(isReversed)]}` : `Sort by ${text}`,
          "aria-pressed": key === sort,
          onclick,
        },
        text,
        h("span", key === sort ? (falls ? "▼" : "▲") : ""),
      );
    }
    return [
      table(
        "Trials",
        [
          {
            title: sorter("_trial", "Trial"),
            class: "tight",
            cell: (trial) => [runLink(trial.run, trial.name), " ", trial === best && tag("best")],
          },
          {
            title: sorter("_rank", metric),
            numeric: true,
            cell: (trial) => h(hasResult(trial) ? "strong" : "span.muted", valueText(trial)),
          },
          { title: "State", class: "tight", cell: (trial) => runBadge(trial.state) },
          ...names.map((name) => ({
            title: sorter(name, name),
            numeric: true,
            cell: (trial) => h("span.sweep-value", { title: trial.parameters[name] }, trial.parameters[name] ?? NONE),
          })),
          { title: sorter("_time", "Duration"), numeric: true, optional: true, cell: timeTaken },
          { title: "Detail", optional: true, class: "told", cell: (trial) => h(".remark", prose(trial.detail)) },
        ],
        sorted.slice(0, shown),
        (trial) => trial.name,
      ),
      showMore(shown, sorted.length, () => (shown += 100)),
    ];
  }

  return (run) => {
    if (!run.parts.length)
      return panel("Trials", {}, empty(run.ended_at ? "It ended before its first trial" : "No trial has begun yet"));
    const names = [...new Set(run.parts.flatMap((trial) => Object.keys(trial.parameters)))];
    const best = run.parts.find(hasResult);
    return [
      best &&
        h(
          ".stats.sweep-best",
          stat(`Best ${run.metric}`, figure(best.value), runLink(best.run, best.name)),
          names
            .slice(0, 5)
            .map((name) => stat(name, h("span.sweep-value", { title: best.parameters[name] }, best.parameters[name]))),
        ),
      plots(run, best, names),
      panel("Trials", { note: tally(run.parts) }, trialTable(run, best, names)),
    ];
  };
}

function withText(scale) {
  const shortened = (name) => (name.length > 12 ? `${name.slice(0, 11)}…` : name);
  return { ...scale, text: scale.isNamed ? shortened : (tick) => figure(tick, 12) };
}

function compare(a, b) {
  const [first, second] = [`${a ?? ""}`, `${b ?? ""}`];
  const [isFirst, isSecond] = [Boolean(isNumber(first)), Boolean(isNumber(second))];
  return isFirst && isSecond ? first - second : isSecond - isFirst || WORDS.compare(first, second);
}

/** Trials come best first, so a trial was the best of its day if none before it in the list has a lower number. */
function bestSoFar(trials) {
  const leaders = [];
  for (const trial of trials.filter(hasResult))
    if (!leaders.length || numberOf(trial) < leaders[0][0]) leaders.unshift([numberOf(trial), trial.value]);
  const last = Math.max(...trials.filter((trial) => trial.value !== null).map(numberOf));
  return leaders.length ? [...leaders, [last, leaders.at(-1)[1]]] : [];
}
