// Numbers and times in words. Each gives a dash for null, so that what is unknown never reads as zero.

export const NONE = "–";
const known =
  (format) =>
  (value, ...more) =>
    value == null ? NONE : format(value, ...more);

export const number = known((value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits }));
export const percent = known((part) => `${number(100 * part)}%`);
/** Short remarks in a row, which breaks only between them. */
export const dotted = (...parts) =>
  parts
    .filter(Boolean)
    .map((part) => part.replaceAll(" ", "\u00a0"))
    .join("\u00a0· ");
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** With no sign, since a pool's own price has no currency. */
export const money = known((value) =>
  value > 0 && value < 0.005
    ? "<0.01"
    : value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 }),
);
export const gpuHours = known((value) => (value > 0 && value < 0.005 ? "<0.01" : number(value, value < 10 ? 2 : 1)));
export const bytes = known((value) =>
  value >= 2 ** 30 || !value ? `${number(value / 2 ** 30, 1)} GiB` : `${number(value / 2 ** 20)} MiB`,
);

export const duration = known((seconds) => {
  if (seconds < 0.9995) return `${number(seconds * 1000, seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 59.5) return `${number(seconds, seconds < 10 ? 1 : 0)} s`;
  const whole = Math.round(seconds);
  const parts = [
    [Math.floor(whole / 86400), "d"],
    [Math.floor(whole / 3600) % 24, "h"],
    [Math.floor(whole / 60) % 60, "min"],
    [whole % 60, "s"],
  ];
  const first = parts.findIndex(([amount]) => amount);
  return parts
    .slice(first, first + 2)
    .filter(([amount]) => amount)
    .map((part) => part.join(" "))
    .join(" ");
});

const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY_AND_CLOCK = new Intl.DateTimeFormat("en-GB", {
  weekday: "short",
  day: "numeric",
  month: "short",
  hour: "2-digit",
  minute: "2-digit",
});

/** In the browser's zone. Today's has only the time. */
export const moment = known((time) => {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? CLOCK : DAY_AND_CLOCK).format(date);
});

export const ago = known((time) => {
  const seconds = (Date.now() - new Date(time)) / 1000;
  if (Math.abs(seconds) < 60) return seconds > -5 ? "just now" : "within a minute";
  const rough = duration(Math.abs(seconds)).split(" ").slice(0, 2).join(" ");
  return seconds > 0 ? `${rough} ago` : `in ${rough}`;
});
