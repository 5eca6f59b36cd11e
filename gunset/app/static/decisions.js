// Sending decisions to the server, one at a time and in order, and asking for what they need.

import { loadDetail } from "./detail.js";
import { grid } from "./grid.js";
import { ask, button, choiceField, counted, localTime, make, number, textField, toast } from "./page.js";
import { stage } from "./stage.js";
import { PLAIN, classKeys, dot, go, post, state } from "./state.js";

const undoable = [];
const typed = { reject: "", tag: "" };
let queue = Promise.resolve();
let unstored = 0;

const inOurWords = (text) => text.replace("--complete", "'Fully labelled'").replace("pass --keep", "keep them").replace("overruled_copy", "an overruled copy");

export const isDeciding = () => unstored > 0;

// The open image or, with `ofBoxes`, its picked box; otherwise the grid's selection.
export function targets({ ofBoxes = false } = {}) {
  if (!state.open) return grid.targets();
  stage.store();
  return { view: state.view, keys: [[state.open, ...((ofBoxes && stage.picked?.slice(0, 5)) || [])]] };
}

// `request` may be a function, for one that depends on those before it.
export function decide(request, done) {
  document.body.ariaBusy = ++unstored > 0;
  // The next key is for the next box, even before the server has answered.
  if (!state.open && !grid.selectedCount && ["classify", "delete"].includes(request.action)) grid.step(1, 0);
  if (!state.open) grid.clear();
  queue = queue.then(async () => {
    const slow = setTimeout(() => toast("Saving…", { stays: true }), 400);
    try {
      const asked = request.call ? request() : request;
      let outcome;
      while ((outcome = await post("act", asked)).busy) toast(`Not saved yet. ${outcome.busy}.`, { stays: true });
      if (outcome.pending) throw new Error(`Nothing was changed. ${outcome.pending} has not finished.`);
      const canUndo = outcome.decision && asked.action !== "undo";
      if (canUndo) undoable.push(outcome.decision);
      const isDone = outcome.decision || ["save", "workspace"].includes(asked.action);
      const said = [isDone ? done(counted(outcome.images, "image")) : !outcome.notes.length && "Nothing changed."];
      toast(inOurWords([...said, ...outcome.notes].filter(Boolean).join(" ")), { undo: canUndo && (() => undo(outcome.decision)) });
    } catch (error) {
      toast(error.message, { failed: true });
    }
    clearTimeout(slow);
    // Loading the image earlier would take away the boxes that are still on their way.
    await Promise.all([grid.load(), unstored === 1 && state.open && loadDetail()]).catch(() => {});
    document.body.ariaBusy = --unstored > 0;
  });
}

export const mark = (action, done) => decide({ action, ...targets() }, done);

export function undo(number) {
  decide(
    () => {
      const decision = number ?? undoable.at(-1);
      if (!decision) throw new Error("This page has nothing more to undo. Press H for earlier decisions.");
      if (undoable.includes(decision)) undoable.splice(undoable.indexOf(decision), 1);
      return { action: "undo", decision };
    },
    () => "Undone.",
  );
}

export const place = (file, old, box) =>
  decide({ action: "place", keys: [[file, ...(old ?? [])]], box }, () => `Saved the ${box[0]} box.`);

export const choose = (file, other) =>
  decide({ action: "choose", keys: [[file], [other]] }, () => `Chose ${file.split("/").at(-1)}, with its labels.`);

export function classify(label) {
  const isAnswer = state.view.divide && stage.picked && !stage.draft;
  if (state.open && !isAnswer) return stage.setClass(label);
  const request = { action: "classify", text: label, ...targets({ ofBoxes: true }) };
  if (state.open) stage.picked = [label, ...stage.picked.slice(1)];
  return decide(request, (images) => `Set the class to ${label} in ${images}.`);
}

export async function classifyByName() {
  const form = await ask("Set the class", choiceField("Class", "text", classKeys()), { set: "Set" });
  if (form) classify(form.get("text"));
}

export async function reject() {
  const chosen = targets();
  const form = await ask("Reject", textField("Reason", typed.reject, { required: false }), { reject: "Reject" });
  if (!form) return;
  typed.reject = form.get("text");
  decide({ action: "reject", text: typed.reject, ...chosen }, (images) => `Rejected ${images}.`);
}

export async function tag() {
  const [chosen, suggestions] = [targets(), grid.listing.facets?.tag.map(([value]) => value)];
  const form = await ask("Tag", textField("Tag", typed.tag, { suggestions }), { tag: "Add", untag: "Take off" });
  if (!form) return;
  typed.tag = form.get("text");
  const done = (images) => `${form.pressed === "tag" ? "Tagged" : "Untagged"} ${images}.`;
  decide({ action: form.pressed, text: typed.tag, ...chosen }, done);
}

export async function showDecisions() {
  const rows = (await post("decisions")).map((each) => {
    const isCall = each.command === "label" || each.command.startsWith("annotate");
    const what = isCall ? `gunset ${each.command} ${each.subject ?? ""}` : (each.subject ?? each.command);
    const about = [counted(each.images, "image"), each.author, localTime(each.time)].filter(Boolean).join(" · ");
    const words = make("span", {}, what, each.reason && `: ${each.reason}`, make("small", {}, about));
    const takeBack = () => {
      document.querySelector("dialog").close();
      undo(each.id);
    };
    return make("li", { className: each.is_undone ? "undone" : "" }, words, each.is_undone ? "Undone" : button("Undo", takeBack));
  });
  ask("Latest decisions", rows.length ? make("ul", {}, rows) : make("p", {}, "There is none yet."));
}

export async function divide() {
  const { classes } = state.about;
  const ticks = classes.map((value) => make("label", {}, make("input", { type: "checkbox", name: "into", value }), dot(value), value));
  const help =
    "Sort a few boxes, and gunset proposes a class for the rest. For a class that is not listed, add it to " +
    "datasets.yaml, put it under each source's 'absent', and build.";
  const contents = [make("p", { className: "quiet" }, help), choiceField("Divide", "divide", classes), "Into", ticks];
  const form = await ask("Divide a class", contents, { start: "Start" });
  if (form) go({ ...PLAIN, divide: form.get("divide"), into: form.getAll("into") });
}

export async function acceptProposals() {
  const request = { action: "accept", ...grid.everything() };
  const help = `These ${number(grid.total)} boxes get the proposed class. Images in which one changes count as model-labelled.`;
  if (await ask("Accept without looking", make("p", {}, help), { accept: "Accept" })) {
    decide(request, (images) => `Accepted, and ${images} now count as model-labelled.`);
  }
}

export async function saveSelection() {
  const hasSelection = state.open || grid.selectedCount;
  const chosen = hasSelection ? targets() : grid.everything();
  const { formats, format } = await post("choices");
  const contents = [textField("A new folder", `${state.about.name}-selection`), choiceField("Format", "to", formats, format)];
  const form = await ask(hasSelection ? "Save the selection" : "Save all that is listed", contents, { save: "Save" });
  if (!form) return;
  const text = form.get("text");
  decide({ action: "save", text, to: form.get("to"), ...chosen }, (images) => `Saved ${images} in ${text}.`);
}

export async function makeWorkspace() {
  const help =
    "gunset never changes your files. A workspace keeps a copy of the images, with every decision that you make. " +
    "It drops copies, and makes a new split that does not leak.";
  const contents = [make("p", { className: "quiet" }, help), textField("Its folder", `${state.about.name}-workspace`)];
  const form = await ask("Make a workspace", contents, { make: "Make it" });
  if (form) decide({ action: "workspace", text: form.get("text") }, () => "It opens here when it has been built.");
}
