// Counts over time: a stacked graph for each region of each chart. The pointer reads off a moment.

import { $, colourOf, count, duration, fill, h, link, pen, swatch, theme, write } from "./dom.js";

const AXIS = 13; // pixels under a graph

export function counts(page) {
  let latest = null, pointer = null; // how far along the graphs it is, from 0 to 1

  function span() {
    const { samples } = latest.counts, { kind, first, last } = page.status ?? {};
    return kind === "recording" ? [first, Math.max(last, first + 1)] : [samples[0][0], Math.max(samples.at(-1)[0], latest.tick, samples[0][0] + 1)];
  }

  function points() {
    const { samples, now } = latest.counts;
    const all = [...samples.filter(([tick]) => tick !== latest.tick), [latest.tick, now]].sort((a, b) => a[0] - b[0]);
    return all.length > 1 ? all : [all[0], [all[0][0] + 1, now]];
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
    bands.forEach(([bottoms, tops], number) => {
      const trace = (values, place) => context.lineTo(across(samples[place][0]), height * (1 - values[place] / most));
      context.beginPath();
      samples.forEach((_, place) => trace(tops, place));
      context.fillStyle = context.strokeStyle = colourOf(graph.series[number][3]);
      context.lineWidth = 2;
      if (!graph.stacked) return context.stroke();
      samples.forEach((_, place) => trace(bottoms, samples.length - 1 - place));
      context.fill();
    });
    context.fillStyle = theme("ink");
    if (marked !== null) context.fillRect(Math.min(across(marked), width - 1.5), 0, 1.5, height);
    context.fillStyle = theme("faint");
    const rate = page.status?.rate ?? 1;
    [[first, "left", 0], [(first + last) / 2, "center", width / 2], [last, "right", width]].forEach(([tick, align, x]) => {
      context.textAlign = align;
      context.fillText(duration(tick / rate, last - first < 3 * rate ? 2 : 1), x, fullHeight - 2);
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

  function entry([name, path, colour, number]) {
    const button = link(() => page.find(path), swatch(colourOf(colour)), name, h("b", count(number)));
    button.title = `List the actors in ${path}`;
    button.classList.toggle("nobody", !number);
    return button;
  }

  function draw() {
    if (!latest) return;
    const { graphs, omitted } = latest.counts, samples = points();
    const wanted = pointer === null ? latest.tick : tickAt(pointer);
    const [tick, values] = samples.reduce((best, next) => (Math.abs(next[0] - wanted) < Math.abs(best[0] - wanted) ? next : best));
    const moment = pointer === null ? "" : `at ${duration(tick / (page.status?.rate ?? 1))}`;
    write($("counts-note"), moment || (omitted ? `the first ${graphs.length} regions` : ""));
    fill($("graphs"), graphs.map((graph) => [graph.chart, graph.region]), frame);
    graphs.forEach((graph, place) => {
      const [title, area, legend] = $("graphs").children[place].children;
      fill(legend, graph.series.map(([column, name, path, colour]) => [name, path, colour, values[column] ?? 0]), entry);
      const most = plot(area.firstChild, graph, samples, pointer !== null || page.status?.kind === "recording" ? tick : null);
      write(title.lastChild, ` · up to ${count(most)}`);
    });
  }

  new ResizeObserver(draw).observe($("graphs"));
  return (survey) => draw((latest = survey));
}
