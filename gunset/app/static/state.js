// What the server says of the dataset, and the view, which lives in the address.

import { make } from "./page.js";

const DEFAULTS = { where: "", show: "images", sort: "", queue: "", condition: "clean", divide: "", proposed: "" };
const LISTS = ["like", "into"];
const COLOURS = ["#ff8a3d", "#38b6ff", "#2ed598", "#d98cf0", "#f2cf3c", "#7f95ff", "#ff7070", "#a6d94a"];

export const state = { about: { classes: [], tasks: [] }, view: { ...DEFAULTS, like: [], into: [] }, open: "" };
let announcedView;
export const events = new EventTarget();
export const announce = (name) => events.dispatchEvent(new Event(name));

export async function post(name, body = {}) {
  const reply = await fetch(`api/${name}`, { method: "POST", body: JSON.stringify(body) }).catch(() => {
    throw new Error("gunset does not answer. Start 'gunset view' again, and open the address that it prints.");
  });
  if (reply.headers.get("content-type") !== "application/json") throw new Error(await reply.text());
  const answer = await reply.json();
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

function listIn(text) {
  try {
    return [...JSON.parse(text)];
  } catch {
    return [];
  }
}

export function readAddress() {
  const query = new URLSearchParams(location.search);
  state.view = Object.fromEntries([
    ...Object.entries(DEFAULTS).map(([name, usual]) => [name, query.get(name) ?? usual]),
    ...LISTS.map((name) => [name, listIn(query.get(name))]),
  ]);
  state.open = query.get("open") ?? "";
  if (JSON.stringify(state.view) !== announcedView) announce("view");
  announcedView = JSON.stringify(state.view);
  announce("open");
}

export function go(changes, { replace = false } = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries({ ...state.view, open: "", ...changes })) {
    if (value.length && value !== DEFAULTS[name]) query.set(name, LISTS.includes(name) ? JSON.stringify(value) : value);
  }
  history[replace ? "replaceState" : "pushState"](null, "", query.size ? `?${query}` : location.pathname);
  readAddress();
}

// What leaves a queue, a ranking or a division for the plain grid.
export const PLAIN = { queue: "", condition: "clean", like: [], divide: "", into: [], proposed: "" };

export const showsBoxes = () => state.view.show === "boxes" || !!state.view.divide || state.view.queue === "odd_class";
export const classKeys = () => (state.view.divide ? state.view.into : state.about.classes);

export function coloured(element, label) {
  element.style.setProperty("--colour", COLOURS[state.about.classes.indexOf(label) % COLOURS.length] ?? "#aaa");
  return element;
}

export const dot = (label) => coloured(make("i", { className: "dot" }), label);

export function pixelsOf(file, more = {}) {
  const { condition } = state.view;
  return `pixels?${new URLSearchParams({ file, ...more, ...(condition === "clean" ? {} : { condition }) })}`;
}
