// Each card as a bar of what is on it.

import { h } from "../dom.js";
import { bytes, count, money } from "../format.js";
import { badge, callout, empty, panel, prose, tag, when } from "../parts.js";
import { addressOf } from "../router.js";

const KEY = [
  ["busy", "busy"],
  ["idle", "idle"],
  ["starting", "starting"],
  ["foreign", "other programs"],
];
const MACHINE_STATES = { none: "off", stopped: "off" };

export function cardsPanel({ cards, machines, elsewhere, driver_problem }) {
  const machineOf = (card) => machines.find((machine) => card.pools.includes(machine.pool));
  const bare = machines.filter((machine) => !cards.some((card) => machineOf(card) === machine));
  const key = h(
    ".row.uses",
    KEY.map(([use, text]) => h("span", h(`i.key-mark.use-${use}`), text)),
  );
  const isEmpty = !cards.length && !elsewhere.length && !machines.length && !driver_problem;
  return panel(
    "Cards",
    { actions: cards.length > 0 && key },
    driver_problem && callout("bad", prose(driver_problem)),
    isEmpty &&
      empty(
        "No cards",
        "This server has none of its own, and holds none elsewhere. " +
          "`stoker server --simulate-gpus 2xL4` gives some to try.",
      ),
    cards.length + bare.length > 0 &&
      h(
        ".cards",
        cards.map((card) => cardBar(card, machineOf(card))),
        bare.map(bareMachine),
      ),
    elsewhere.length > 0 &&
      h(".elsewhere", h("h3", "Held in clusters and on platforms"), h("ul.tenants", elsewhere.map(heldElsewhere))),
  );
}

function cardBar(card, machine) {
  const sizeOf = (tenant) => tenant.memory_bytes ?? card.memory_bytes;
  const reserved = card.tenants.reduce((sum, tenant) => sum + sizeOf(tenant), 0);
  const whole = Math.max(card.memory_bytes ?? 0, reserved + card.foreign_bytes);
  const segment = (key, use, size, text) =>
    h(
      ".segment",
      {
        key,
        class: `use-${use}`,
        title: `${text}: ${bytes(size)}`,
        style: { width: `${size ? (100 * size) / whole : 100}%` },
      },
      h("span", text),
    );
  const isTaken = card.tenants.length > 0 || card.foreign_bytes > 0;
  const idleText = card.is_away ? "Off until it is needed" : "Free";
  return h(
    ".card",
    { key: card.id, role: "group", "aria-label": `Card ${card.id}` },
    h(
      ".row",
      h("strong", card.name),
      h("span.muted.card-id", { title: card.id }, card.id),
      card.simulated && tag("simulated", "It is not a real card: its models run on the CPU."),
      machine && machineBadge(machine),
      !machine && card.pools.length > 0 && !card.pools.includes("local") && tag(`pool ${card.pools.join(", ")}`),
      h(
        "span.muted.reserved",
        card.memory_bytes ? `${bytes(reserved)} of ${bytes(card.memory_bytes)}` : "size not known",
      ),
    ),
    h(
      ".card-bar",
      { class: card.is_away && "is-off", "aria-hidden": isTaken },
      card.tenants.map((tenant) => segment(tenant.name, tenant.use, sizeOf(tenant), tenant.name)),
      card.foreign_bytes > 0 && segment(" ", "foreign", card.foreign_bytes, "other programs"),
      !isTaken && h("span.vacant", idleText),
    ),
    isTaken &&
      h(
        "ul.tenants",
        card.tenants.map((tenant) =>
          h(
            "li",
            { key: tenant.name },
            h(`i.key-mark.use-${tenant.use}`),
            h("a", { href: addressOf(tenant) }, tenant.name),
            h("span.muted", `${tenant.memory_bytes ? bytes(tenant.memory_bytes) : "whole card"}, ${tenant.use}`),
          ),
        ),
        card.foreign_bytes > 0 &&
          h("li", h("i.key-mark.use-foreign"), "other programs", h("span.muted", bytes(card.foreign_bytes))),
      ),
    machine && machineNote(machine),
  );
}

function bareMachine(machine) {
  return h(
    ".card",
    { key: machine.pool },
    h(".row", h("strong", machine.pool), machineBadge(machine)),
    machineNote(machine),
  );
}

const machineBadge = ({ state, problem }) =>
  badge(
    `machine ${MACHINE_STATES[state] ?? state}`,
    problem ? "bad" : state === "running" ? "good" : state in MACHINE_STATES ? "plain" : "warn",
  );

function machineNote({ pool, kind, type, price, phase, problem, stops_at }) {
  const parts = [
    `pool ${pool}`,
    [kind, type].filter(Boolean).join(" "),
    price != null && `${money(price)} USD an hour while on`,
    phase,
  ];
  return [
    h("p.muted.machine", parts.filter(Boolean).join(" · "), stops_at && [" · stops ", when(stops_at)]),
    problem && callout("bad", prose(problem)),
  ];
}

function heldElsewhere(each) {
  return h(
    "li",
    { key: each.name },
    h("a", { href: addressOf(each) }, each.name),
    h("span.muted", count(each.gpus, "GPU"), each.pool && ` in ${each.pool}`),
    each.simulated && tag("simulated"),
  );
}
