// A step in words, for the latest steps of a running actor and for a whole life in a recording.

import { count, duration, h, link } from "./dom.js";

/** `toSender()` is called when the name of the one who sent its event is clicked. */
export function stepLine(step, toSender) {
  const { kind, time, since = time, times = 1, cause, by, exited, paused, entered, resumed, sender, sender_id: id, follows, sent } = step;
  const from = since < time ? ` since ${duration(since)}` : "";
  if (kind === "gap") return h("div.step.gap", h("time", duration(time)), h("div.faint", `Not watched${from}; steps may be missing`));
  const left = [exited && h("span", exited), paused && h("span.paused", `${exited ? ", " : ""}${paused} (paused)`)];
  const reached = [entered && h("span.entered", entered), resumed && h("span.resumed", `${entered ? ", " : ""}${resumed} (resumed)`)];
  const moves = Boolean(exited || paused || entered || resumed);
  const remark = { unhandled: " not taken", passed: " to all members", step: moves || !by ? "" : ` in ${by}` }[kind];
  const late = sent !== undefined && !follows && `, sent at ${duration(sent)}`;
  return h(
    `div.step.${kind}`,
    h("time", duration(time)),
    h(
      "div",
      h("span.cause", h({ error: "code.bad", life: "b" }[kind] ?? "code", cause), h("span.faint", remark, times > 1 && ` ×${count(times)}${from}`)),
      sender && h("span.from", h("span.faint", follows ? ` after ${follows} from ` : " from "), id === null ? sender : link(toSender, sender), late && h("span.faint", late)),
      moves && h("div.move", h("span", ...left), " → ", h("span", ...reached)),
    ),
  );
}
