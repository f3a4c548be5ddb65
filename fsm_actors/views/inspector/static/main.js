// Ties the panels together. `page` is all that they share.

import { counts } from "./counts.js";
import { details, sender } from "./details.js";
import { diagram } from "./diagram.js";
import { $, write } from "./dom.js";
import { actorList } from "./list.js";
import { map } from "./map.js";
import { Refused, connection, poll } from "./net.js";
import { health, transport } from "./transport.js";

const remembered = /^#(\d{1,15})$/.exec(location.hash);
let trouble = "", hurryUntil = 0;

const page = {
  status: null,
  chosen: remembered ? Number(remembered[1]) : null,
  choose(id) {
    page.chosen = id;
    history.replaceState(null, "", `#${id}`);
    list.draw();
    plot.draw();
    refreshView();
    refreshSurvey();
  },
  find: (text) => list.find(text),
  seek: (tick) => header.seek(tick),
  refresh() {
    hurryUntil = performance.now() + 1000;
    refreshView();
    refreshSurvey();
    list.refresh();
  },
};

const list = actorList(page), plot = map(page), header = transport(page);
const showActor = details(page), showDiagram = diagram(), showCounts = counts(page), showHealth = health();
sender(page);

function showBanner() {
  const text = trouble || (page.status?.failure ? `${page.status.kind === "recording" ? "" : "The world failed. "}${page.status.failure}` : "");
  write($("banner"), text);
  $("banner").hidden = !text;
}

connection.onchange = (error) => {
  trouble = !error ? "" : error instanceof Refused ? error.message : "The program does not answer. It may have ended, or be busy outside its event loop.";
  document.body.classList.toggle("offline", Boolean(error));
  showBanner();
};

const pause = () => (document.hidden ? 1000 : page.status?.playing || performance.now() < hurryUntil ? 90 : 250);

const refreshView = poll("view", pause, () => !document.hidden && { actor: page.chosen }, (status, asked) => {
  if (status.tick !== page.status?.tick) hurryUntil = performance.now() + 500;
  page.status = status;
  header.show(status);
  showHealth(status);
  showBanner();
  if (asked.actor !== page.chosen) return;
  showActor(status.actor);
  showDiagram(status.actor);
});

// This one goes on in a hidden tab, so that the counts have no gap.
const refreshSurvey = poll("survey", pause, plot.wishes, (survey) => {
  if (survey.scouting) hurryUntil = performance.now() + 500;
  plot.show(survey.map);
  showCounts(survey);
});

for (const button of document.querySelectorAll(".enlarge")) {
  button.onclick = () => (button.ariaPressed = button.closest(".panel").classList.toggle("large"));
}
document.onvisibilitychange = page.refresh;
