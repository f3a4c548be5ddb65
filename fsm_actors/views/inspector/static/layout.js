// Where the nodes of a network lie, so that distances on the map are close to hops. Nothing here is random, so one
// network always looks the same. Each connected part is laid out alone: by its hops to a few pivots ("pivot MDS"),
// and then, if it is small, by its hops between all pairs ("stress majorization").

const PIVOTS = 24;
const EFFORT = 3e7; // visits to a pair of nodes, for all parts together
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

/** The `number`-th of some points that fill a disc of radius 1 evenly. */
export function spiral(number, total) {
  const reach = Math.sqrt((number + 0.5) / total);
  return [reach * Math.cos(number * GOLDEN_ANGLE), reach * Math.sin(number * GOLDEN_ANGLE)];
}

export function adjacency(size, ends) {
  const others = Array.from({ length: size }, () => []);
  for (let place = 0; place < ends.length; place++) others[ends[place]].push(ends[place ^ 1]);
  return others;
}

/** The nodes within `most` hops, nearest first. Their hops go into `hops`, which must have -1 for them. */
export function walk(others, start, hops, most = Infinity) {
  const found = [start];
  hops[start] = 0;
  for (const node of found) {
    if (hops[node] + 1 > most) break;
    for (const other of others[node]) {
      if (hops[other] >= 0) continue;
      hops[other] = hops[node] + 1;
      found.push(other);
    }
  }
  return found;
}

function hopsFrom(others, start) {
  const hops = new Float32Array(others.length).fill(-1);
  walk(others, start, hops);
  return hops;
}

function dot(one, other) {
  let sum = 0;
  for (let place = 0; place < one.length; place++) sum += one[place] * other[place];
  return sum;
}

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

function byPivots(others) {
  const size = others.length, nearest = new Float32Array(size).fill(Infinity), columns = [];
  for (let pivot = 0; columns.length < Math.min(PIVOTS, size); ) { // each is the farthest from those before
    const hops = hopsFrom(others, pivot), squares = hops.map((one) => one * one), middle = mean(squares);
    columns.push(squares.map((square) => middle - square));
    for (let node = 0; node < size; node++) nearest[node] = Math.min(nearest[node], hops[node]);
    for (let node = 0; node < size; node++) if (nearest[node] > nearest[pivot]) pivot = node;
  }
  for (let node = 0; node < size; node++) {
    let sum = 0;
    for (const column of columns) sum += column[node];
    for (const column of columns) column[node] -= sum / columns.length;
  }
  const products = columns.map((one) => Float64Array.from(columns, (other) => dot(one, other))), axes = [];
  for (const phase of [1, 2]) { // the two strongest eigenvectors, by power iteration
    let axis = Float64Array.from(columns, (_, place) => Math.sin(phase * (place + 1)));
    for (let round = 0; round < Math.min(4 * size, 60); round++) {
      axis = Float64Array.from(products, (row) => dot(row, axis));
      const overlap = axes.length ? dot(axis, axes[0]) : 0;
      if (overlap) axis = axis.map((value, place) => value - overlap * axes[0][place]);
      const length = Math.sqrt(dot(axis, axis)) || 1;
      axis = axis.map((value) => value / length);
    }
    axes.push(axis);
  }
  const [xs, ys] = axes.map((axis) => {
    const values = new Float64Array(size);
    columns.forEach((column, place) => column.forEach((value, node) => (values[node] += value * axis[place])));
    return values;
  });
  let length = 0, links = 0;
  others.forEach((some, node) => some.forEach((other) => (links++, (length += Math.hypot(xs[node] - xs[other], ys[node] - ys[other])))));
  for (let node = 0; node < size; node++) { // the nudge parts the nodes that have the same hops to every pivot
    const [across, down] = spiral(node, size);
    xs[node] = (xs[node] * links) / (length || 1) + 0.4 * across;
    ys[node] = (ys[node] * links) / (length || 1) + 0.4 * down;
  }
  return [xs, ys];
}

function relax(others, xs, ys, rounds) {
  const hops = others.map((_, node) => hopsFrom(others, node));
  for (let round = 0; round < rounds; round++) {
    hops.forEach((wanted, node) => {
      let x = 0, y = 0, total = 0;
      for (let other = 0; other < wanted.length; other++) {
        if (other === node) continue;
        const dx = xs[node] - xs[other], dy = ys[node] - ys[other], weight = 1 / (wanted[other] * wanted[other]);
        const stretch = wanted[other] / (Math.sqrt(dx * dx + dy * dy) || 1);
        x += weight * (xs[other] + dx * stretch);
        y += weight * (ys[other] + dy * stretch);
        total += weight;
      }
      [xs[node], ys[node]] = [x / total, y / total];
    });
  }
}

export function extent(values) {
  let low = Infinity, high = -Infinity;
  for (const value of values) if (Math.abs(value) < 1e100) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return [low, high];
}

/** The x and the y of each node, with links about 1 long. The parts stand in rows, the largest first. */
export function layout(others) {
  const size = others.length, hops = new Int32Array(size).fill(-1), local = new Int32Array(size), parts = [];
  for (let start = 0; start < size; start++) {
    if (hops[start] >= 0) continue;
    const nodes = walk(others, start, hops), count = nodes.length;
    nodes.forEach((node, place) => (local[node] = place));
    const links = nodes.map((node) => others[node].map((other) => local[other]));
    const [xs, ys] = count > 2 ? byPivots(links) : [nodes.map((_, place) => place), nodes.map(() => 0)];
    const rounds = Math.min(Math.floor(EFFORT / size / count), 150);
    if (count > 2 && rounds >= 5) relax(links, xs, ys, rounds);
    const [left, right] = extent(xs), [top, bottom] = extent(ys);
    parts.push({ nodes, xs, ys, left, top, width: right - left + 1, height: bottom - top + 1 });
  }
  parts.sort((one, other) => other.nodes.length - one.nodes.length);
  const xs = new Float64Array(size), ys = new Float64Array(size);
  const shrink = parts.length > 1 ? Math.min(parts[0].width / Math.sqrt(parts[0].nodes.length), 1) : 1; // as dense as the largest
  const scaleOf = (part) => (part === parts[0] ? 1 : Math.min(shrink * Math.sqrt(part.nodes.length / part.width / part.height), 1));
  const area = parts.reduce((sum, part) => sum + part.width * part.height * scaleOf(part) ** 2, 0);
  const room = Math.max(Math.sqrt(area), parts[0]?.width ?? 0);
  let x = 0, y = 0, tallest = 0;
  for (const part of parts) {
    const scale = scaleOf(part);
    if (x && x + part.width * scale > room) [x, y, tallest] = [0, y + tallest, 0];
    part.nodes.forEach((node, place) => {
      xs[node] = x + (part.xs[place] - part.left + 0.5) * scale;
      ys[node] = y + (part.ys[place] - part.top + 0.5) * scale;
    });
    x += part.width * scale;
    tallest = Math.max(tallest, part.height * scale);
  }
  return [xs, ys];
}
