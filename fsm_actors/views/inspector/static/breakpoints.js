// Pausing when an actor enters a state: the form that sets that up, the list in the header, and the news of a hit.

import { $, count, duration, fill, h, link, write } from "./dom.js";
import { call } from "./net.js";

/** `states()` gives those of the chart that is shown, each after its parent. */
export function breakpoints(page, states) {
  const dialog = $("pause-on"), choice = $("pause-state");
  let actor = null, lastHit; // the number of the latest hit; one from before the page opened is no news

  function open(state) {
    const { id, name } = page.actor ?? {}, paths = new Map([[0, ""]]);
    if (id === undefined) return;
    for (const { index, parent, name, kind } of states()) {
      if (index && !kind.endsWith("history")) paths.set(index, parent ? `${paths.get(parent)} › ${name}` : name);
    }
    fill(choice, [...paths].slice(1), ([index, path]) => new Option(path, index));
    if (state && paths.has(state)) choice.value = state;
    actor = id;
    write($("pause-one"), name);
    write($("pause-any"), `Any ${$("chart-name").textContent}`);
    write($("pause-refusal"), "");
    dialog.showModal();
  }

  async function add(any) {
    try {
      page.update(await call("pause_on", { actor, state: Number(choice.value), any }));
      dialog.close();
    } catch (error) {
      write($("pause-refusal"), error.message);
    }
  }

  function chip([number, caption]) {
    const button = h("button", h("span", caption), " ×");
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
