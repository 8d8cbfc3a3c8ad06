// Lays a pipeline's steps out in layers, with few crossings. It knows nothing of the page.

const ORDERING_ROUNDS = 12;
const PLACING_ROUNDS = 8;
const LANE = 10; // the room of an edge that passes through a layer

// `steps` have a `name` and `after`, and each follows those that it comes after.
// Gives layers of points: a step's has its `name`, and the others are where an edge passes by.
export function arrange(steps) {
  const after = withoutImplied(steps);
  const depths = depthsOf(after);
  const layers = Array.from({ length: Math.max(-1, ...depths.values()) + 1 }, () => []);
  const points = new Map();
  const edges = [];
  const point = (name, depth) => {
    const made = { name, depth, above: [], below: [] };
    layers[depth].push(made);
    return made;
  };
  const link = (from, to) => {
    from.below.push(to);
    to.above.push(from);
    return to;
  };
  for (const [name, earlier] of after) {
    const end = point(name, depths.get(name));
    points.set(name, end);
    for (const from of earlier) {
      const path = [points.get(from)];
      // A step's long edges share one lane for as long as they can.
      while (path.at(-1).depth < end.depth - 1) {
        const last = path.at(-1);
        path.push(last.below.find((each) => each.name === null) ?? link(last, point(null, last.depth + 1)));
      }
      path.push(link(path.at(-1), end));
      edges.push({ from, to: name, path });
    }
  }
  return { layers: untangled(layers), edges };
}

// Gives each point's middle across its layer, and how much room they take together.
export function spread(layers, size, gap) {
  const room = (point) => (point.name === null ? LANE : size);
  const places = new Map();
  const settle = (layer, wish) => {
    const offsets = [0];
    for (let at = 1; at < layer.length; at++) {
      offsets.push(offsets[at - 1] + (room(layer[at - 1]) + room(layer[at])) / 2 + gap);
    }
    const rising = nearestRising(layer.map((point, at) => wish(point) - offsets[at]));
    layer.forEach((point, at) => places.set(point, rising[at] + offsets[at]));
  };
  const toward = (side) => (point) => mean(point[side].map((each) => places.get(each))) ?? places.get(point);
  for (const layer of layers) settle(layer, () => 0);
  for (let round = 0; round < PLACING_ROUNDS; round++) {
    for (const layer of layers.toReversed()) settle(layer, toward("below"));
    for (const layer of layers) settle(layer, toward("above"));
  }
  let [first, last] = [Infinity, -Infinity];
  for (const [point, place] of places) {
    first = Math.min(first, place - room(point) / 2);
    last = Math.max(last, place + room(point) / 2);
  }
  for (const [point, place] of places) places.set(point, place - first);
  return { places, breadth: last - first };
}

export function crossings(layers) {
  let count = 0;
  for (const [depth, layer] of layers.slice(0, -1).entries()) {
    const ranks = ranksIn(layers[depth + 1]);
    const arrived = new Array(ranks.size).fill(0);
    for (const point of layer) {
      const ends = point.below.map((each) => ranks.get(each));
      for (const end of ends) for (let later = end + 1; later < arrived.length; later++) count += arrived[later];
      for (const end of ends) arrived[end]++;
    }
  }
  return count;
}

// An edge that other edges imply tells nothing more about the order.
function withoutImplied(steps) {
  const ancestors = new Map();
  const direct = new Map();
  for (const { name, after } of steps) {
    const implied = new Set();
    for (const each of after.toSorted((a, b) => ancestors.get(b).size - ancestors.get(a).size)) {
      if (!implied.has(each)) ancestors.get(each).forEach((earlier) => implied.add(earlier));
    }
    ancestors.set(name, new Set([...implied, ...after]));
    direct.set(
      name,
      [...new Set(after)].filter((each) => !implied.has(each)),
    );
  }
  return direct;
}

// As early as it can run, except that a first step stands just before the one that needs it.
function depthsOf(after) {
  const depths = new Map();
  const neededAt = new Map();
  for (const [name, earlier] of after) {
    const depth = Math.max(-1, ...earlier.map((each) => depths.get(each))) + 1;
    depths.set(name, depth);
    for (const each of earlier) neededAt.set(each, Math.min(depth, neededAt.get(each) ?? depth));
  }
  for (const [name, depth] of neededAt) if (after.get(name).length === 0) depths.set(name, depth - 1);
  return depths;
}

// Sorts each layer by where its neighbours are, down and up in turn, and keeps the best order seen.
function untangled(layers) {
  let [best, fewest] = [layers.map((layer) => [...layer]), crossings(layers)];
  for (let round = 0; round < ORDERING_ROUNDS && fewest > 0; round++) {
    const [side, inTurn] = round % 2 ? ["below", layers.toReversed()] : ["above", layers];
    for (let at = 1; at < inTurn.length; at++) {
      const [ranks, layer] = [ranksIn(inTurn[at - 1]), inTurn[at]];
      const pulls = new Map(layer.map((point) => [point, mean(point[side].map((each) => ranks.get(each)))]));
      const pulled = layer.filter((point) => pulls.get(point) !== null).sort((a, b) => pulls.get(a) - pulls.get(b));
      layer.forEach((point, place) => {
        if (pulls.get(point) !== null) layer[place] = pulled.shift();
      });
    }
    const count = crossings(layers);
    if (count < fewest) [best, fewest] = [layers.map((layer) => [...layer]), count];
  }
  return best;
}

// The sequence that never falls and is nearest to `values`: neighbours that disagree share their mean.
function nearestRising(values) {
  const blocks = [];
  for (const value of values) {
    const block = { sum: value, count: 1 };
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).count > block.sum / block.count) {
      const { sum, count } = blocks.pop();
      block.sum += sum;
      block.count += count;
    }
    blocks.push(block);
  }
  return blocks.flatMap(({ sum, count }) => new Array(count).fill(sum / count));
}

const ranksIn = (layer) => new Map(layer.map((point, at) => [point, at]));
const mean = (values) => (values.length ? values.reduce((sum, each) => sum + each) / values.length : null);
