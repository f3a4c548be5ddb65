// Counts over time: a stacked graph for each region of each chart. The pointer reads off a moment.

import { $, colourOf, count, duration, fill, h, link, pen, swatch, theme, write } from "./dom.js";

const AXIS = 13; // pixels under a graph
const NEAR = 1 / 50; // of the width; samples that are further apart are not joined

export function counts(page) {
  let latest = null, pointer = null; // how far along the graphs it is, from 0 to 1

  function span() {
    const { samples } = latest.counts, { kind, first, last } = page.status ?? {};
    return kind === "recording" ? [first, Math.max(last, first + 1)] : [samples[0][0], Math.max(samples.at(-1)[0], latest.tick, samples[0][0] + 1)];
  }

  function points() {
    const { samples, now } = latest.counts;
    return [...samples.filter(([tick]) => tick !== latest.tick), [latest.tick, now]].sort((a, b) => a[0] - b[0]);
  }

  /** How many ticks apart two samples may be, if nothing that would show can have been missed between them. */
  function reach() {
    const [first, last] = span();
    return Math.max(2 * latest.counts.spacing - 1, (last - first) * NEAR);
  }

  /** The places of the samples, in runs that have no gap. */
  function stretches(samples) {
    const found = [], most = reach();
    samples.forEach(([tick], place) => (place && tick - samples[place - 1][0] <= most ? found.at(-1).push(place) : found.push([place])));
    return found;
  }

  function plot(canvas, graph, samples, marked) {
    const [context, width, fullHeight] = pen(canvas), height = fullHeight - AXIS, [first, last] = span();
    const across = (tick) => ((tick - first) / (last - first)) * width;
    let floor = samples.map(() => 0);
    const bands = graph.series.map(([column]) => {
      const band = [floor, samples.map(([, values], place) => floor[place] + (values[column] ?? 0))];
      if (graph.stacked) floor = band[1];
      return band;
    });
    const most = Math.max(1, ...bands.map(([, tops]) => Math.max(...tops)));
    context.fillStyle = theme("sunken");
    context.fillRect(0, 0, width, height);
    for (const places of stretches(samples)) {
      // Each stretch reaches a little to either side, or a lone sample would have no width.
      const xs = places.map((place) => across(samples[place][0]));
      const corners = [[xs[0] - 2, places[0]], ...places.map((place, at) => [xs[at], place]), [xs.at(-1) + 2, places.at(-1)]];
      const trace = (values, way) => way.forEach(([x, place]) => context.lineTo(x, height * (1 - values[place] / most)));
      bands.forEach(([bottoms, tops], number) => {
        context.beginPath();
        trace(tops, corners);
        context.fillStyle = context.strokeStyle = colourOf(graph.series[number][3], graph.series[number][1]);
        context.lineWidth = 2;
        if (!graph.stacked) return context.stroke();
        trace(bottoms, [...corners].reverse());
        context.fill();
      });
    }
    context.fillStyle = theme("ink");
    if (marked !== null) context.fillRect(Math.min(across(marked), width - 1.5), 0, 1.5, height);
    context.fillStyle = theme("faint");
    const rate = page.status?.rate ?? 1;
    [[first, "left", 0], [(first + last) / 2, "center", width / 2], [last, "right", width]].forEach(([tick, align, x]) => {
      context.textAlign = align;
      context.fillText(duration(tick / rate, last - first < 3 * rate ? 2 : last - first < 120 * rate ? 1 : 0), x, fullHeight - 2);
    });
    return most;
  }

  function frame([chart, region]) {
    const area = h("div.area", h("canvas"));
    const share = (event) => Math.min(Math.max((event.clientX - area.getBoundingClientRect().left) / area.clientWidth, 0), 1);
    area.onpointermove = (event) => draw((pointer = share(event)));
    area.onpointerleave = () => draw((pointer = null));
    area.onclick = (event) => page.status.kind === "recording" && page.seek(Math.round(tickAt(share(event))));
    return h("div.graph", h("div", region ? `${chart} › ${region}` : chart, h("span")), area, h("div.legend"));
  }

  function tickAt(share) {
    const [first, last] = span();
    return first + share * (last - first);
  }

  function entry([column, name, caption, colour]) {
    const button = link(() => page.narrow({ column, caption }), swatch(colourOf(colour, name)), name, h("b"));
    button.title = `List those in ${caption}`;
    return button;
  }

  function draw() {
    if (!latest) return;
    const { graphs, omitted } = latest.counts, samples = points();
    const wanted = pointer === null ? latest.tick : tickAt(pointer);
    const [tick, values] = samples.reduce((best, next) => (Math.abs(next[0] - wanted) < Math.abs(best[0] - wanted) ? next : best));
    const moment = pointer === null ? "" : `at ${duration(tick / (page.status?.rate ?? 1))}`;
    const notes = [omitted && `the first ${graphs.length} regions`, stretches(samples).length > 1 && "blank: not counted"];
    write($("counts-note"), moment || notes.filter(Boolean).join("; "));
    fill($("graphs"), graphs.map((graph) => [graph.chart, graph.region]), frame);
    graphs.forEach((graph, place) => {
      const [title, area, legend] = $("graphs").children[place].children;
      fill(legend, graph.series.map(([column, name, path, colour]) => [column, name, `${graph.chart} › ${path || name}`, colour]), entry);
      graph.series.forEach(([column], at) => {
        write(legend.children[at].lastChild, count(values[column] ?? 0));
        legend.children[at].classList.toggle("nobody", !values[column]);
      });
      const most = plot(area.firstChild, graph, samples, pointer !== null || page.status?.kind === "recording" ? tick : null);
      write(title.lastChild, ` · up to ${count(most)}`);
    });
  }

  new ResizeObserver(draw).observe($("graphs"));
  return (survey) => draw((latest = survey));
}
