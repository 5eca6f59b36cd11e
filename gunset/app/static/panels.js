// What surrounds the grid: the queues and counts, the heading, and what stands in for a grid with nothing in it.

import { acceptProposals } from "./decisions.js";
import { grid } from "./grid.js";
import { $, button, counted, fill, make, number } from "./page.js";
import { PLAIN, dot, go, post, showsBoxes, state } from "./state.js";

const TERMS = /(?:[^\s"]+|"[^"]*")+/g;
const VALUES = /"[^"]*"|[^,"]+/g;

let queues = [];
let conditions;

const valuesIn = (term) => term.slice(term.indexOf(":") + 1).match(VALUES) ?? [];
const isChosen = (key, term) =>
  (state.view.where.match(TERMS) ?? []).some((each) => each.startsWith(`${key}:`) && valuesIn(each).includes(valuesIn(term)[0]));

// A click adds a term or takes it out again. With Alt, it adds the opposite.
function toggle(key, term, { altKey }) {
  const [terms, [value]] = [state.view.where.match(TERMS) ?? [], valuesIn(term)];
  const without = (each) => {
    const others = valuesIn(each).filter((other) => other !== value);
    return !each.startsWith(`${key}:`) ? each : others.length ? `${key}:${others}` : "";
  };
  const rest = terms.map(without).filter(Boolean);
  go({ where: (altKey ? [...rest, `-${term}`] : isChosen(key, term) ? rest : [...terms, term]).join(" ") });
}

export function drawCounts() {
  const { facets = {} } = grid.listing;
  const { queue, divide, like } = state.view;
  queues = grid.listing.queues ?? queues;
  const row = (contents, count, onclick, isPressed) =>
    button([contents, count !== null && make("small", {}, number(count))], onclick, { ariaPressed: isPressed });
  const facet = ([key, values]) => [
    values.length > 0 && make("h3", {}, key),
    ...values.map(([value, count, term]) =>
      row(make("span", {}, key === "label" && dot(value), value), count, (event) => toggle(key, term, event), isChosen(key, term)),
    ),
  ];
  const focused = document.activeElement.closest("#counts button")?.firstChild.textContent;
  fill(
    $("counts"),
    state.about.name && row("All images", state.about.images, () => go({ ...PLAIN, where: "" }), !queue && !divide && !like.length),
    queues.length > 0 && make("h3", {}, "Queues"),
    queues.map(([kind, title, count]) => row(title, count, () => go({ ...PLAIN, show: "images", queue: kind }), kind === queue)),
    Object.entries(facets).map(facet),
  );
  [...$("counts").querySelectorAll("button")].find((each) => each.firstChild.textContent === focused)?.focus();
}

function progressOf({ step = "", done, total }) {
  const bar = make("progress", total ? { value: done, max: total } : {});
  return [bar, make("small", {}, [step, total && `${number(done)} of ${number(total)}`].filter(Boolean).join(": "))];
}

export function drawTasks() {
  const { pending, error, total } = grid.listing;
  const awaited = state.about.tasks.find((task) => task.title === pending);
  const others = state.about.tasks.filter((task) => task !== awaited);
  const about = (task) => (task.error ? make("p", { className: "error" }, task.error) : progressOf(task));
  fill($("tasks"), others.map((task) => make("div", { className: "task" }, make("p", {}, task.title), about(task))));
  const problem = error ?? awaited?.error;
  $("blank").hidden = total > 0;
  if (problem) {
    const retry = awaited && button("Try again", () => post("retry"));
    if ($("blank").firstChild?.textContent !== problem) fill($("blank"), make("p", { className: "error" }, problem), retry);
  } else if (pending) fill($("blank"), make("p", {}, pending), progressOf(awaited ?? {}));
  else fill($("blank"), make("p", {}, nothingHere()));
}

function nothingHere() {
  const { divide, queue, where } = state.view;
  if (divide) return `No ${divide} box is left to sort here.`;
  if (queue) return `This queue is empty${where ? " under this filter" : ""}.`;
  return where ? "Nothing matches this filter." : `The dataset has no ${showsBoxes() ? "boxes" : "images"}.`;
}

export function drawHeading() {
  const { queue, divide, like } = state.view;
  const { total, facts, why } = grid.listing;
  const size = total === undefined ? "" : showsBoxes() ? counted(total, "box", "boxes") : counted(total, "image");
  const title = divide ? `Dividing ${divide}` : like.length ? "Most alike first" : queues.find(([kind]) => kind === queue)?.[1];
  const hints = {
    labels_disagree: "The dashed boxes on the left are those of the copy on the right.",
    odd_class: queue === "odd_class" && facts && `${counted(facts.doubted, "box looks", "boxes look")} more like another class. The worst come first.`,
  };
  const hint = [why, hints[queue]].filter(Boolean).join(" ");
  fill(
    $("heading"),
    make("h2", {}, title ?? size),
    title && make("span", { className: "quiet" }, size),
    ["miss", "false_alarm"].includes(queue) && conditionChoice(),
    divide && facts ? division(facts) : hint && make("p", {}, hint),
  );
}

function conditionChoice() {
  const select = make("select", { ariaLabel: "Distortion", onchange: () => go({ condition: select.value }) });
  conditions ??= post("choices").then((choices) => choices.conditions);
  conditions.then((names) => fill(select, names.map((value) => make("option", { selected: value === state.view.condition }, value))));
  return select;
}

function division({ answers, proposed, left }) {
  const { into, proposed: shown } = state.view;
  const tab = (text, label) => button(text, () => go({ proposed: label }), { ariaPressed: shown === label });
  const given = into.map((label, at) => `${number(answers[at])} ${label}`).join(", ");
  const advice = !proposed
    ? "Sort at least one box into each class, with the number keys."
    : shown
      ? "The surest come first. Select boxes and press a class's number to confirm or correct them."
      : "The least sure come first. Sort them with the number keys; 50 answers are usually enough.";
  return [
    proposed && [
      tab(`Questions (${number(left)})`, ""),
      ...into.map((label, at) => tab([dot(label), `Proposed ${label} (${number(proposed[at])})`], label)),
      button("Accept as model-labelled", acceptProposals, { key: "P", disabled: !grid.total }),
    ],
    make("p", {}, `${advice} Your answers: ${given}.`),
  ];
}
