// The list of actors.

import { $, count, duration, fill, h, link, write, writeName } from "./dom.js";
import { poll } from "./net.js";
import { scroller } from "./scroller.js";

const ROUNDING = 1e-4; // of a tick, by which a tick's own time may be off

/** An actor's id is a number. That of a swarm's member is text, as in "3.17". */
export const idOf = (text) => (text.includes(".") ? text : Number(text));

export function actorList(page) {
  const list = $("list"), search = $("search");
  let column = null; // of the counts: the one state that the list is narrowed to
  let sought = page.chosen; // the actor to scroll to, once the server has told its place

  function paint(element, [id, name, states, ended] = ["", "…", ""]) {
    element.classList.toggle("ended", Boolean(ended));
    element.dataset.id = id;
    element.ariaSelected = id === page.chosen;
    element.title = `${name}\n${states}`;
    writeName(element.firstChild, name);
    write(element.lastChild, states);
  }

  const rows = scroller(list, 26, () => h("div.row", h("span.name"), h("span")), paint, () => refresh());
  const wanted = () => ({ search: search.value, column, actor: sought, ...rows.wanted() });

  function show(answer, asked) {
    rows.show(answer);
    const { found, total, ended } = answer, everyone = ended ? `${count(total - ended)} + ${count(ended)} ended` : count(total);
    write($("found"), asked.search.trim() || asked.column !== null ? `${count(found)} of ${count(total)}` : everyone);
    fill($("later"), answer.later ? [answer.later] : [], later);
  }

  // With exact timing an end lies between two ticks, and the later one shows it.
  function later({ found, time }) {
    const go = () => page.seek(Math.max(Math.ceil(time * page.status.rate - ROUNDING), page.status.heading + 1));
    const words = found > 1 ? `${count(found)} will match when they end, the first` : "One will match when it ends,";
    return h("div", `None now. ${words} at `, link(go, duration(time)), ".");
  }

  const refresh = poll(
    "rows",
    () => 400,
    () => !document.hidden && wanted(),
    (answer, asked) => {
      if (asked.search !== search.value || asked.column !== column || page.status?.leaving) return;
      show(answer, asked);
      if (page.chosen === null && answer.rows.length) page.choose(answer.rows[0][0]);
      if (asked.actor !== sought) return;
      if (answer.place !== null) rows.reveal(answer.place);
      sought = null;
    },
  );

  const placeOfChosen = () => rows.placeOf(([id]) => id === page.chosen);

  function showChosen(hasMoved) {
    const place = hasMoved ? null : placeOfChosen();
    sought = place === null ? page.chosen : null;
    if (place === null) refresh();
    else rows.reveal(place);
    rows.draw();
  }

  function move(event) {
    const by = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (by === undefined) return;
    event.preventDefault();
    const present = placeOfChosen(), row = rows.rowAt(present === null ? rows.firstInSight() : present + by);
    if (row) page.choose(row[0]);
  }

  /** Lists just those that a band of a graph counts; with null, everyone. */
  function narrow(state) {
    column = state && state.column;
    write($("narrowed"), state ? `${state.caption} ×` : "");
    $("narrowed").hidden = !state;
    if (state) search.value = "";
    list.scrollTop = 0;
    refresh();
  }

  $("narrowed").onclick = () => narrow(null);
  list.onkeydown = search.onkeydown = move;
  list.onpointerdown = ({ target }) => target.dataset.id && page.choose(idOf(target.dataset.id));
  search.oninput = () => {
    list.scrollTop = 0;
    refresh();
  };
  new ResizeObserver(() => placeOfChosen() !== null && showChosen()).observe($("actors"));
  return { show, showChosen, wanted, refresh, narrow };
}
