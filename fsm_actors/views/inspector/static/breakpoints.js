// Pausing when an actor enters a state: the form that sets that up, the list in the header, and the news of a hit.

import { $, count, duration, fill, h, link, write, writeName } from "./dom.js";
import { call } from "./net.js";

/** `states()` gives those of the chart that is shown, each after its parent. */
export function breakpoints(page, states) {
  const dialog = $("pause-on"), chart = $("pause-chart"), choice = $("pause-state");
  let actor = null, lastHit; // the number of the latest hit; one from before the page opened is no news
  let offered = null; // the number of the chart whose states are offered; null for the chosen actor's
  let own = []; // the states of the chosen actor's chart

  function offer(number, name, states, state) {
    const paths = new Map([[0, ""]]);
    for (const { index, parent, name, kind } of states) {
      if (index && !kind.endsWith("history")) paths.set(index, parent ? `${paths.get(parent)} › ${name}` : name);
    }
    fill(choice, [...paths].slice(1), ([index, path]) => new Option(path, index));
    if (state && paths.has(state)) choice.value = state;
    offered = number;
    $("pause-one").hidden = number !== null;
    write($("pause-any"), `Any ${name}`);
    write($("pause-refusal"), "");
  }

  const refuse = (error) => write($("pause-refusal"), error.message);

  function open(state) {
    if (!page.actor) return;
    const name = $("chart-name").textContent;
    [actor, own] = [page.actor.id, states()];
    write($("pause-one"), page.actor.name);
    chart.replaceChildren(new Option(name, ""));
    offer(null, name, own, state);
    dialog.showModal();
    call("known_charts").then(({ charts }) => {
      chart.length = 1;
      for (const [number, other] of charts) if (other !== name) chart.add(new Option(other, number));
    }, refuse);
  }

  chart.onchange = () => {
    const { value, text } = chart.selectedOptions[0];
    if (!value) return offer(null, text, own);
    call("chart", { chart: Number(value) }).then((found) => chart.value === value && offer(Number(value), text, found.states), refuse);
  };

  function add(any) {
    call("pause_on", { actor, chart: offered, state: Number(choice.value), any }).then((status) => {
      page.update(status);
      dialog.close();
    }, refuse);
  }

  function chip([number, caption]) {
    const words = h("span.name"), button = h("button", words, " ×");
    writeName(words, caption);
    button.ariaLabel = `Pause when ${caption}`;
    button.title = `No longer pause when ${caption}`;
    button.onclick = () => call("pause_on", { remove: number }).then(page.update, () => {});
    return button;
  }

  /** Those that entered one state at one time share a clause. */
  function news({ entries, more }) {
    const clauses = entries.map(({ state, time }) => ` entered ${state} at ${duration(time)}`);
    const words = entries.flatMap(({ actor: [id, name] }, place) =>
      [place > 0 && ", ", link(() => page.choose(id), name), clauses[place] !== clauses[place + 1] && clauses[place]]);
    const badge = h("span.badge", ...words, more > 0 && `, and ${count(more)} more`);
    badge.title = badge.textContent;
    return badge;
  }

  $("pause-open").onclick = () => open();
  $("pause-one").onclick = () => add(false);
  $("pause-any").onclick = () => add(true);
  $("pause-cancel").onclick = () => dialog.close();
  $("boxes").onclick = ({ target }) => {
    const state = Number(target.closest("b")?.parentElement.dataset.state);
    if (state) open(state);
  };

  return ({ breakpoints: points, hit }) => {
    fill($("breakpoints"), points, chip);
    fill($("hit"), hit ? [hit] : [], news);
    $("pause-open").disabled = !page.actor;
    const isNews = hit && lastHit !== undefined && hit.number !== lastHit;
    lastHit = hit?.number ?? null;
    if (isNews) page.choose(hit.entries[0].actor[0], true);
  };
}
