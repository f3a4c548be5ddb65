// Making elements, and writing numbers. Text from the world only ever becomes a text node.

export const $ = (id) => document.getElementById(id);

/** `h("div.row", "text", child)`; children that are null, false or "" are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Writes a name so that a lack of room cuts its middle, since its end is what tells it from its like. */
export function writeName(element, name) {
  if (element.textContent === name && element.querySelector(".end")) return;
  const letters = [...name], end = letters.splice(-8);
  element.replaceChildren(h("span", letters.join("")), h("span.end", end.join("")));
}

const controlsIn = (element) => [element, ...element.querySelectorAll("*")].filter((one) => one.tabIndex >= 0);
const sources = new WeakMap();

/** Makes one child for each item. One whose item is as it was stays, and one that is replaced passes its focus on. */
export function fill(parent, items, make) {
  items.forEach((item, place) => {
    const source = JSON.stringify(item), old = parent.children[place];
    if (old && sources.get(old) === source) return;
    const child = make(item);
    sources.set(child, source);
    if (!old) return parent.append(child);
    const focused = old.contains(document.activeElement) ? controlsIn(old).indexOf(document.activeElement) : -1;
    old.replaceWith(child);
    if (focused >= 0) controlsIn(child).slice(0, focused + 1).at(-1)?.focus({ preventScroll: true });
  });
  while (parent.children.length > items.length) parent.lastChild.remove();
}

/** It acts as the mouse goes down, because in a running world it may be replaced before the mouse comes up. */
export function link(action, ...children) {
  const button = h("button.link", ...children);
  button.onpointerdown = (event) => event.button === 0 && action();
  button.onclick = (event) => event.detail === 0 && action();
  return button;
}

export function swatch(colour) {
  const element = h("i");
  element.style.background = colour;
  return element;
}

/** A cleared context that measures in CSS pixels, and its size. */
export function pen(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas, ratio = devicePixelRatio;
  const [across, down] = [Math.round(width * ratio), Math.round(height * ratio)];
  if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
  const context = canvas.getContext("2d");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = "10px system-ui, sans-serif";
  return [context, width, height];
}

const PALETTE = [
  "#4c8dd6", "#f0a23b", "#e15b64", "#47b39c", "#9b7bd4", "#8db84a", "#e585b8",
  "#b08260", "#4fc3e0", "#d9c441", "#5f6fc9", "#e87a45", "#3f8f5f", "#b65c9e",
];
const NAMED = new Map(Object.entries({ red: "#e5484d", blue: "#3b82f6", green: "#30a46c", yellow: "#d9b821", orange: "#f08c2e", purple: "#9b6bdf" }));
/** A team or a state that is called "red" is drawn in red. */
export const colourOf = (number, name) => NAMED.get(name) ?? (number < 0 ? "#98a2b0" : PALETTE[number % PALETTE.length]);
export const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

const wholeNumbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
export const count = (number) => wholeNumbers.format(number);

export function duration(seconds, digits = 2) {
  if (seconds < 120) return `${seconds.toFixed(digits)} s`;
  const [whole, fraction] = seconds.toFixed(digits).split("."), two = (number) => String(Math.floor(number)).padStart(2, "0");
  const clock = `${Math.floor(whole / 3600) % 24}:${two((whole / 60) % 60)}:${two(whole % 60)}${fraction ? `.${fraction}` : ""}`;
  return whole < 86400 ? clock : `${count(Math.floor(whole / 86400))} d ${clock}`;
}

/** A step of 1, 2 or 5 times a power of ten that is no smaller than `least`. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

/** A column that the server has sent as base64. */
export function unpack(text, Type) {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = binary.charCodeAt(place);
  return new Type(bytes.buffer);
}
