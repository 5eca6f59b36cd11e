// Every command, with its key. The buttons and the list of keys are both made from these.

import * as decisions from "./decisions.js";
import { isLoading, stepDetail, whenLoaded } from "./detail.js";
import { grid } from "./grid.js";
import { $, ask, button, counted, fill, make, toast } from "./page.js";
import { stage } from "./stage.js";
import { PLAIN, classKeys, dot, go, showsBoxes, state } from "./state.js";

const MOST_EXAMPLES = 20;
const PAN_PX = 60;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const backlog = [];

const edits = () => state.about.is_editable;
const inGrid = () => !state.open;
const isOpen = () => !!state.open && !!stage.image;
const hasImages = () => (state.open ? isOpen() : !!grid.current || grid.selectedCount > 0);
const hasBoxes = () => (state.open ? isOpen() && !!stage.picked : hasImages() && showsBoxes());
const marks = () => edits() && hasImages();
const hasPair = () => edits() && inGrid() && !!grid.current?.partner;

function moreLikeThese() {
  const { keys, stamp } = decisions.targets({ ofBoxes: true });
  if (stamp !== undefined || keys.length > MOST_EXAMPLES) {
    return toast(`Select up to ${MOST_EXAMPLES} examples.`, { failed: true });
  }
  return go({ ...PLAIN, like: keys, show: keys[0].length > 1 ? "boxes" : "images" });
}

function escape() {
  if (isOpen() && (stage.draft || (stage.picked && !showsBoxes()))) stage.discard();
  else if (state.open) go({});
  else grid.clear();
}

function deleteBoxes() {
  if (state.open) stage.draft = undefined;
  decisions.decide({ action: "delete", ...decisions.targets({ ofBoxes: true }) }, (images) => `Deleted from ${images}.`);
  if (state.open) stage.remove();
}

const marking = (action, done) => () => decisions.mark(action, done);
const sendsLater = (images) => `Queued ${images}. 'gunset annotate push' sends the queue first.`;

// A command with a `bar` has a button there. `shown` is how its key is written.
const COMMANDS = [
  { key: "Escape", shown: "Esc", title: "Close", bar: "actions", when: () => !!state.open, run: escape },
  { key: "Escape", shown: "Esc", title: "Select none", bar: "actions", when: () => inGrid() && grid.selectedCount, run: escape },
  { key: "a", title: "Select all", bar: "actions", when: () => inGrid() && grid.total && !grid.hasAll, run: () => grid.selectAll() },
  { key: " ", shown: "Space", title: "Select, or unselect", when: inGrid, run: () => grid.toggle() },
  { key: "Enter", title: "Open the image", when: () => inGrid() && grid.current, run: () => go({ open: grid.current.file }) },
  { key: "k", title: "Keep", bar: "actions", when: marks, run: marking("keep", (images) => `Kept ${images}.`) },
  { key: "x", title: "Reject", bar: "actions", when: marks, run: decisions.reject },
  { key: "t", title: "Tag", bar: "actions", when: marks, run: decisions.tag },
  { key: "c", title: "Fully labelled", bar: "actions", when: marks, run: marking("complete", (images) => `Vouched for ${images}.`) },
  { key: "s", title: "To annotators", bar: "actions", when: marks, run: marking("annotate", sendsLater) },
  { key: "m", title: "More like this", bar: "actions", when: hasImages, run: moreLikeThese },
  { key: "[", title: "Keep the left copy", when: hasPair, run: () => decisions.choose(grid.current.file, grid.current.partner.file) },
  { key: "]", title: "Keep the right copy", when: hasPair, run: () => decisions.choose(grid.current.partner.file, grid.current.file) },
  { key: "b", title: "Pick the next box", when: isOpen, run: () => stage.pickNext() },
  { key: "n", title: "New box", bar: "actions", when: () => edits() && isOpen(), run: () => stage.startBox() },
  { key: "Enter", title: "Save the box", bar: "actions", when: () => isOpen() && stage.draft, run: () => stage.store() },
  { key: "Delete", shown: "Del", title: "Delete box", bar: "actions", when: () => edits() && hasBoxes(), run: deleteBoxes },
  { key: "l", title: "Set the class by name", when: () => edits() && (isOpen() || hasBoxes()), run: decisions.classifyByName },
  { key: "w", title: "Save as a dataset", bar: "actions", when: () => !edits() && hasImages(), run: decisions.saveSelection },
  { key: "+", title: "Zoom in", run: () => (isOpen() ? stage.zoom(1.5) : grid.resize(1)) },
  { key: "-", title: "Zoom out", run: () => (isOpen() ? stage.zoom(1 / 1.5) : grid.resize(-1)) },
  { key: "0", title: "Fit the image", when: isOpen, run: () => stage.fit() },
  { key: "/", title: "Filter", run: () => $("where").select() },
  { key: "g", title: "Images or boxes", when: inGrid, run: () => go({ show: showsBoxes() ? "images" : "boxes", like: [] }) },
  { key: "p", title: "Accept the proposed classes", when: () => inGrid() && grid.listing.facts?.proposed && grid.total, run: decisions.acceptProposals },
  { key: "u", title: "Undo", when: edits, run: () => decisions.undo() },
  { key: "d", title: "Divide a class", bar: "tools", when: edits, run: decisions.divide },
  { key: "h", title: "History", bar: "tools", when: edits, run: decisions.showDecisions },
  { key: "e", title: "Edit in a workspace", bar: "tools", when: () => state.about.offers_workspace, run: decisions.makeWorkspace },
  { key: "?", title: "Keys", bar: "tools", run: showKeys },
];
const ALIASES = { Backspace: "Delete", "=": "+" };
const JUMPS = { Home: () => grid.moveTo(0), End: () => grid.moveTo(Infinity), PageUp: () => grid.turnPage(-1), PageDown: () => grid.turnPage(1) };

const isOffered = (command) => !command.when || command.when();
const keyOf = ({ key, shown }) => shown ?? (key.length > 1 ? key : key.toUpperCase());
const setsClass = () => edits() && (isOpen() || hasBoxes());

function showKeys() {
  const keys = [
    ["Arrows", "Move in the grid, and select with Shift. In an image, go to the next, or pan with Shift"],
    ["Arrows, on a box", "Move it by a pixel, resize it with Shift, and go ten times as far with Alt"],
    ["Page Up, Page Down", "Turn a page, or go to the next image"],
    ["1 to 9", "Set the class"],
    ...COMMANDS.map((command) => [keyOf(command), command.title]),
  ];
  const rows = keys.map(([key, title]) => [make("dt", {}, make("kbd", {}, key)), make("dd", {}, title)]);
  ask("Keys", make("dl", { className: "keys", tabIndex: 0 }, rows));
}

function pressArrow([across, down], { shiftKey, altKey }) {
  const box = isOpen() && edits() && (stage.draft ?? stage.picked);
  const pixels = altKey ? 10 : 1;
  if (box) stage.shift(box, across * pixels, down * pixels, shiftKey ? [3, 4] : undefined);
  else if (isOpen() && shiftKey) stage.pan(-across * PAN_PX, -down * PAN_PX);
  else if (state.open) stepDetail(across + down);
  else grid.step(across, down, { selecting: shiftKey });
}

function commandFor(event) {
  const key = ALIASES[event.key] ?? (event.key.length > 1 ? event.key : event.key.toLowerCase());
  if (event.ctrlKey || event.metaKey) {
    const same = { z: "u", a: "a" }[key];
    return !event.shiftKey && COMMANDS.find((command) => command.key === same && isOffered(command))?.run;
  }
  if (key in ARROWS) return () => pressArrow(ARROWS[key], event);
  if (key in JUMPS) return inGrid() ? JUMPS[key] : key.startsWith("Page") && (() => stepDetail(key === "PageUp" ? -1 : 1));
  if (event.repeat && !"+-".includes(key)) return undefined; // A key that is held must not run down the list.
  if (classKeys()[key - 1] && setsClass()) return () => decisions.classify(classKeys()[key - 1]);
  return COMMANDS.find((command) => command.key === key && isOffered(command))?.run;
}

// Keys that come while an image is loading wait for it. Those typed for a dialog that then opens are no commands.
async function pressInTurn() {
  while (backlog.length) {
    await whenLoaded();
    if (document.querySelector("dialog").open || document.activeElement.matches("input")) backlog.length = 0;
    else (commandFor(backlog[0]) || (() => {}))();
    backlog.shift();
  }
}

export function press(event) {
  const isForAControl = event.target.matches("button, a") && ["Enter", " "].includes(event.key);
  if (isForAControl || event.target.closest("input, select, dialog")) return;
  if ((isLoading() || backlog.length) && !event.ctrlKey && !event.metaKey && !/^(Tab|F\d+)$/.test(event.key)) {
    event.preventDefault();
    if (!event.repeat && backlog.push(event) === 1) pressInTurn();
    return;
  }
  const run = commandFor(event);
  if (!run) return;
  event.preventDefault();
  run();
}

export function drawBars() {
  const buttons = (bar) =>
    COMMANDS.filter((each) => each.bar === bar && isOffered(each)).map((each) => button(each.title, each.run, { key: keyOf(each) }));
  const classes = (setsClass() ? classKeys().slice(0, 9) : []).map((label, at) =>
    button([dot(label), label], () => decisions.classify(label), { key: `${at + 1}`, ariaPressed: isOpen() && label === stage.activeClass }),
  );
  const more = setsClass() && classKeys().length > 9 && button("Other class", decisions.classifyByName, { key: "L" });
  const count = inGrid() && grid.selectedCount;
  const selected = count > 0 && make("b", {}, `${showsBoxes() ? counted(count, "box", "boxes") : counted(count, "image")} selected`);
  const setting = classes.length > 0 && make("div", {}, make("span", { className: "quiet" }, state.open && !stage.picked ? "Draw as" : "Class"), classes, more);
  fill($("actions"), make("div", {}, selected, buttons("actions")), setting);
  fill($("tools"), buttons("tools"));
}
