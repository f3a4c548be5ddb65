// Ties the panels together. `page` is all that they share.

import { banner } from "./banner.js";
import { breakpoints } from "./breakpoints.js";
import { counts } from "./counts.js";
import { details } from "./details.js";
import { diagram } from "./diagram.js";
import { $, write } from "./dom.js";
import { lifeStory } from "./life.js";
import { actorList, idOf } from "./list.js";
import { map } from "./map.js";
import { Refused, Silent, connection, poll } from "./net.js";
import { panels } from "./panels.js";
import { sender } from "./sender.js";
import { health, transport } from "./transport.js";

const remembered = /^#(\d{1,15}(\.\d{1,15})?)$/.exec(location.hash);
let hurryUntil = 0, scanning = false;

const page = {
  status: null,
  actor: null, // the details of the chosen one
  chosen: remembered ? idOf(remembered[1]) : null,
  /** One that `hasMoved` in the list, as by ending, is looked for afresh. */
  choose(id, hasMoved = false) {
    if (page.status?.leaving) return; // there is no one left to ask about it
    page.chosen = id;
    history.replaceState(null, "", `#${id}`);
    list.showChosen(hasMoved);
    plot.draw();
    life.refresh();
    refreshView();
    refreshSurvey();
  },
  narrow: (state) => list.narrow(state),
  seek: (tick) => header.seek(tick),
  /** Takes the server's answer to a command. */
  update(status) {
    header.show((page.status = status));
    showBreakpoints(status);
    page.refresh();
  },
  refresh() {
    hurryUntil = performance.now() + 1000;
    refreshView();
    refreshSurvey();
    list.refresh();
    life.refresh();
  },
};

const list = actorList(page), plot = map(page), header = transport(page), alerts = banner(page);
const showActor = details(page), chart = diagram(), showCounts = counts(page), showHealth = health();
const life = lifeStory(page), showBreakpoints = breakpoints(page, chart.states);
sender(page);
panels();

function showCaveat() {
  const { checked = true, driven } = page.status;
  write($("caveat"), !checked ? "Not checked against the recording" : driven ? "The program is running the world" : "");
}

connection.onchange = (error) => {
  if (error instanceof Silent && document.body.matches(".seeking")) return; // a long jump holds up the server
  const cause = error instanceof Silent ? "It may be suspended, or busy outside its event loop." : "It may have ended.";
  alerts.tell(!error ? "" : error instanceof Refused ? error.message : `The program does not answer. ${cause}`);
  document.body.classList.toggle("offline", Boolean(error));
  if (!error || error instanceof Refused || !page.status) return;
  page.status = { ...page.status, playing: false, driven: false };
  header.show(page.status);
  showHealth(page.status);
  showCaveat();
};

const pause = () => (document.hidden ? 1000 : page.status?.playing || performance.now() < hurryUntil ? 90 : 250);

// Any view may be the last, which brings the list and the survey along.
const wanted = () => !document.hidden && { ...list.wanted(), ...plot.wanted(), actor: page.chosen };

function showSurvey(survey) {
  plot.show(survey.map);
  showCounts(survey);
}

const refreshView = poll("view", pause, wanted, (status, asked) => {
  if (status.tick !== page.status?.tick) hurryUntil = performance.now() + 500;
  page.status = status;
  header.show(status);
  showHealth(status);
  showCaveat();
  alerts.draw();
  showBreakpoints(status);
  if (status.leaving) {
    page.chosen = status.actor?.id ?? page.chosen; // the one that failed
    list.show(status.rows, asked);
    showSurvey(status.survey);
  } else if (asked.actor !== page.chosen) return;
  page.actor = status.actor;
  showActor(status.actor);
  chart.show(status.actor);
}, true);

// This one goes on in a hidden tab, so that the counts have no gap.
const refreshSurvey = poll("survey", () => (scanning ? 20 : pause()), plot.wanted, (survey) => {
  if ((scanning = survey.scanning)) hurryUntil = performance.now() + 500;
  if (!page.status?.leaving) showSurvey(survey);
});

document.onvisibilitychange = page.refresh;
