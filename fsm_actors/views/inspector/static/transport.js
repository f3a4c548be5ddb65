// The header's clock and controls, and the footer's tick health.

import { $, count, duration, fill, h, pen, theme, write } from "./dom.js";
import { call } from "./net.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 5, 10, 100];

export function transport(page) {
  const slider = $("slider");
  let sought = null, seeking = false, dragging = false;

  async function control(values) {
    const status = await call("control", values).catch(() => null); // the pollers report a lost connection
    if (status) page.update(status);
  }

  /** Of the places that a drag passes while a request is out, only the last is asked for. */
  async function seek(tick) {
    sought = Math.min(Math.max(tick, page.status.first), page.status.last);
    if (seeking) return;
    seeking = true;
    for (let sent = null; sent !== sought; ) await control({ seek: (sent = sought) });
    seeking = false;
  }

  const toggle = () => control({ playing: !page.status.playing });
  const stride = (event) => (event.shiftKey ? Math.min(Math.max(Math.round(page.status.rate), 1), 100000) : 1);
  const step = (event) => control({ step: stride(event) });
  const back = (event) => page.status.kind === "recording" && control({ back: stride(event) });

  $("play").onclick = () => page.status && toggle();
  $("step").onclick = (event) => page.status && step(event);
  $("back").onclick = (event) => page.status && back(event);
  $("speed").onchange = ({ target }) => control({ speed: Number(target.value) || target.value });
  slider.oninput = () => seek(Number(slider.value));
  slider.onpointerdown = () => (dragging = true);
  slider.onpointerup = slider.onpointercancel = () => (dragging = false);
  document.onkeydown = (event) => {
    if (!page.status || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("dialog")) return;
    if (event.target.matches(event.key === " " ? "input:not([type=range]), select, button" : "input:not([type=range]), select")) return;
    const action = { " ": toggle, ".": step, ">": step, ",": back, "<": back, "/": () => $("search").focus() }[event.key];
    if (!action) return;
    event.preventDefault();
    action(event);
  };

  function show(status) {
    const recording = status.kind === "recording";
    document.title = `${status.title ? `${status.title} · ` : ""}fsm_actors inspector`;
    document.body.classList.toggle("recording", recording);
    write($("title"), status.title || "fsm_actors");
    write($("kind"), status.kind);
    write($("time"), duration(status.time, status.rate > 100 ? 3 : 2));
    document.body.style.setProperty("--time-letters", duration(Math.max(status.time, (status.last ?? 0) / status.rate)).length);
    write($("tick"), recording && status.heading !== status.tick ? `to ${duration(status.heading / status.rate)} …` : `tick ${count(status.tick)}`);
    write($("notice"), status.closed ? "The world has closed" : status.ended && !recording ? "The run has ended; Play goes on" : "");
    document.body.classList.toggle("seeking", recording && status.heading !== status.tick);
    $("play").classList.toggle("playing", status.playing);
    $("play").ariaLabel = status.playing ? "Pause" : "Play";
    $("play").disabled = $("step").disabled = $("speed").disabled = status.closed;
    const speeds = new Set([...SPEEDS, ...(status.kind === "live" ? [] : ["max"]), status.speed]);
    fill($("speed"), [...speeds], (speed) => new Option(speed === "max" ? "max" : `${speed}×`, speed));
    if (document.activeElement !== $("speed")) $("speed").value = status.speed;
    $("back").hidden = $("timeline").hidden = !recording;
    $("sender").hidden = recording;
    if (!recording) return;
    [slider.min, slider.max] = [status.first, status.last];
    if (!dragging && !seeking) slider.value = status.heading;
    write($("length"), duration(status.last / status.rate));
  }

  return { show, seek };
}

export function health() {
  const recent = []; // about the last two seconds of [real time, tick, mail]
  let played = false;
  const milliseconds = (seconds) => `${(1000 * seconds).toFixed(seconds < 0.001 ? 3 : seconds < 0.1 ? 2 : 0)} ms`;

  function pulse(times, allowed) {
    const [context, width, height] = pen($("pulse")), most = Math.max(...times, Math.min(allowed * 1.15, 4 * Math.max(...times)), 1);
    const [good, bad] = [theme("accent"), theme("bad")];
    context.fillStyle = theme("sunken");
    context.fillRect(0, 0, width, height);
    times.forEach((time, age) => {
      context.fillStyle = time > allowed ? bad : good;
      context.fillRect(width - ((age + 1) * width) / 100, height, width / 100 - 0.5, -Math.max((height * time) / most, 1));
    });
    context.fillStyle = theme("warn");
    context.fillRect(0, Math.round(height * (1 - allowed / most)), width, 1);
  }

  return ({ stats, tick, rate, speed, playing, kind, tick_times: times }) => {
    const now = performance.now() / 1000, allowed = 1 / rate / (speed === "max" ? 1 : speed);
    if (recent.length && (tick < recent.at(-1)[1] || stats.mail < recent.at(-1)[2] || playing !== played)) recent.length = 0;
    played = playing;
    recent.push([now, tick, stats.mail]);
    while (recent.length > 2 && now - recent[0][0] > 2) recent.shift();
    const perSecond = (place) => (recent.at(-1)[place] - recent[0][place]) / (now - recent[0][0] || 1);
    const made = playing || kind === "headless" ? perSecond(1) : 0;
    const figures = [
      ["per second", made < 10 ? made.toFixed(1) : count(made)],
      ["median", milliseconds(stats.tick_p50), stats.tick_p50 > allowed],
      ["p99", milliseconds(stats.tick_p99), stats.tick_p99 > allowed],
      ["longest", milliseconds(stats.tick_max)],
      ["allowed", milliseconds(allowed)],
      ["slipped", count(stats.slips), stats.slips > 0],
      ["mail/s", count(perSecond(2))],
      ["unhandled", count(stats.unhandled)],
      ["dropped", count(stats.dropped), stats.dropped > 0],
      ["dead letters", count(stats.dead_letters), stats.dead_letters > 0],
      ["restarts", count(stats.restarts), stats.restarts > 0],
    ];
    fill($("health"), figures, ([name, value, worry]) => h(`span.${worry ? "worry" : ""}`, `${name} `, h("b", value)));
    pulse(times, allowed * 1e6);
  };
}
