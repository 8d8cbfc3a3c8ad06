// Scales for charts. `at(value)` goes from 0 to 1, and `ticks` are the values worth a label.

export function linearScale(values, { fromZero = false, isWhole = false } = {}) {
  let [least, most] = extent(fromZero ? [0, ...values] : values);
  if (most - least <= Math.abs(most) * 1e-9) {
    const margin = isWhole ? 1 : Math.abs(most) / 10 || 1;
    [least, most] = [fromZero ? least : least - margin, Math.min(most + margin, Number.MAX_VALUE)];
  }
  const step = Math.max(roundStep(most / 5 - least / 5), isWhole ? 1 : Number.MIN_VALUE);
  const [first, last] = [Math.floor(least / step + 1e-9), Math.ceil(most / step - 1e-9)];
  const ticks = Array.from({ length: last - first + 1 }, (_, at) => Number(((first + at) * step).toPrecision(13)));
  return { ticks: ticks.filter(Number.isFinite), at: (value) => (value / step - first) / (last - first) };
}

export function logScale(values) {
  const [least, most] = extent(values.map(Math.log10));
  const step = Math.ceil((Math.ceil(most) - Math.floor(least)) / 5) || 1;
  const first = Math.floor(least);
  const count = Math.ceil((Math.ceil(most) - first) / step) || 1;
  const ticks = Array.from({ length: count + 1 }, (_, at) => Number(`1e${first + at * step}`));
  return {
    ticks: ticks.filter(Number.isFinite),
    isLog: true,
    at: (value) => (Math.log10(value) - first) / (count * step),
  };
}

export function namedScale(names) {
  const ticks = [...new Set(names)];
  return { ticks, isNamed: true, at: (name) => (ticks.indexOf(name) + 0.5) / ticks.length };
}

// Logarithmic where the values span orders of magnitude and most would huddle at one end, as learning rates do.
export function fittingScale(values) {
  const [least, most] = extent(values);
  const huddled = values.filter((value) => value < most / 5).length;
  if (least > 0 && most / least >= 50 && huddled >= values.length / 2) return logScale(values);
  return linearScale(values, { isWhole: values.every(Number.isInteger) });
}

export function figure(value, digits = 6) {
  const size = Math.abs(value);
  const rounded = Number(value.toPrecision(digits));
  return size !== 0 && (size < 1e-3 || size >= 1e6) ? rounded.toExponential().replace("+", "") : String(rounded);
}

const extent = (values) => (values.length ? [Math.min(...values), Math.max(...values)] : [0, 1]);

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((each) => each * power >= rough * (1 - 1e-9));
}
