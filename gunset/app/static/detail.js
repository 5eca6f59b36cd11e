// The open image: loading it, stepping to the next, and what is known about it.

import { grid } from "./grid.js";
import { $, button, counted, fill, localTime, make, number, toast } from "./page.js";
import { announce, dot, go, post, state } from "./state.js";
import { isSame, stage } from "./stage.js";
import { frame } from "./tiles.js";

const TITLES = { labelled_by: "Labelled by", url: "Address" };
const LABELLERS = { import: "its source", person: "a person", model: "a model" };

let loads = 0;
let openedFrom;

const moves = new Set();

export const isLoading = () => moves.size > 0;

export async function whenLoaded() {
  while (moves.size) await Promise.allSettled(moves);
}

function asMove(promise) {
  moves.add(promise);
  return promise.finally(() => moves.delete(promise));
}

export const loadDetail = () => (state.open === stage.image?.file ? load() : asMove(load()));
export const stepDetail = (by) => asMove(step(by));

async function load() {
  const [turn, file, changes] = [++loads, state.open, stage.changes];
  $("detail").hidden = !file;
  for (const behind of document.querySelectorAll("nav, main")) behind.inert = !!file;
  if (file !== stage.image?.file) {
    stage.store();
    stage.show(undefined);
  }
  if (!file) return $("scroller").focus();
  const image = await post("image", { file }).catch(({ message }) => toast(message, { failed: true }));
  if (!stage.image) await grid.loading;
  if (turn !== loads || image?.pending || (stage.image && stage.changes !== changes)) return;
  if (!image) return go({}, { replace: true });
  const item = [grid.current?.file, grid.current?.partner?.file].includes(file) ? grid.current : undefined;
  if (!stage.image) openedFrom = grid.current?.file;
  stage.show(image, item?.key.length > 1 ? item.key.slice(1) : undefined);
  stage.extras = (item?.file === file ? item.highlights : []).map((box) => [box, box[5] ? "meant proposed" : "meant"]);
  announce("picked");
  if (item?.partner && state.view.queue === "labels_disagree") {
    const boxes = await post("overlay", { file, other: item.file === file ? item.partner.file : item.file });
    if (turn === loads) stage.extras = boxes.map((box) => [box, "other proposed"]);
  }
  if (turn === loads) stage.draw();
}

async function step(by) {
  // An image that has left the list has put the next one under the cursor.
  await grid.moveTo(grid.cursor + (by > 0 && grid.current?.file !== openedFrom ? 0 : by));
  if (!grid.current) return;
  openedFrom = grid.current.file;
  if (grid.current.file === state.open && grid.current.key.length > 1) stage.pick(grid.current.key.slice(1));
  else go({ open: grid.current.file }, { replace: true });
}

export function drawFacts() {
  const { image } = stage;
  if (!image) return fill($("facts"));
  const section = (title, items) => items.length > 0 && [make("h3", {}, title), make("ul", {}, items)];
  const about = {
    status: image.status + (image.complete ? "" : ", incomplete"),
    split: image.split,
    size: `${image.width} × ${image.height} px`,
    folder: image.label,
    tags: image.tags.join(", "),
    ...image.about,
    licence: image.about.licence ?? "none stated",
    labelled_by: LABELLERS[image.about.labelled_by],
  };
  const rows = Object.entries(about).filter(([, value]) => value || value === 0);
  return fill(
    $("facts"),
    make("h2", {}, image.file),
    make("dl", {}, rows.map(([name, value]) => [make("dt", {}, titleOf(name)), make("dd", {}, linked(value))])),
    section("Boxes", image.boxes.map(boxRow)),
    section("Findings", image.findings.map(([title, message]) => make("li", {}, title, make("small", {}, message)))),
    image.group_size > 1 && [
      make("h3", {}, `Its group, of ${number(image.group_size)}`),
      make("div", { className: "relatives" }, image.relatives.map(relative)),
    ],
    section("History", image.history.toReversed().map(historyRow)),
  );
}

const titleOf = (name) => TITLES[name] ?? name[0].toUpperCase() + name.slice(1);

const linked = (value) =>
  /^https?:\/\//.test(value) ? make("a", { href: value, target: "_blank", rel: "noreferrer" }, value) : `${value}`;

const relative = (other) =>
  button(frame(other, 128, { badges: false }), () => go({ open: other.file }), { title: other.file });

function boxRow(box) {
  const [label, x1, y1, x2, y2, , author] = box;
  const about = [`${Math.round(x2 - x1)} × ${Math.round(y2 - y1)} px`, author].filter(Boolean).join(", by ");
  const contents = [dot(label), label, make("small", {}, about)];
  return make("li", {}, button(contents, () => stage.pick(box), { ariaPressed: isSame(box, stage.picked) }));
}

function historyRow(entry) {
  const who = entry.command === "import" ? "its source" : entry.author;
  const by = [who, entry.origin === "model" && "not confirmed", localTime(entry.time), entry.is_undone && "undone"];
  const what = make("span", {}, describe(entry), entry.reason && `: ${entry.reason}`);
  return make("li", { className: entry.is_undone ? "undone" : "" }, what, make("small", {}, by.filter(Boolean).join(" · ")));
}

function describe({ what, value, boxes, seen, command }) {
  if (what === "verdict") return { keep: "Kept", reject: "Rejected" }[value] ?? "Mark taken back";
  if (what === "group") return value ? `Grouped as ${value}` : "Taken out of its group";
  if (what.startsWith("tag:")) return value ? `Tagged ${value}` : `Untagged ${what.slice(4)}`;
  if (what === "rejected") return "Rejected";
  if (what === "unlabelled") return "Came with no labels";
  if (command === "choose") return "Chosen among its copies";
  if (what !== "edit") return `${command === "mark --complete" ? "Vouched for" : "Labelled"} with ${summary(boxes)}`;
  const [gone, came] = [[seen, boxes], [boxes, seen]].map(([ours, theirs]) =>
    ours.filter((box) => !theirs.some((other) => isSame(box, other))),
  );
  if (!gone.length || !came.length) {
    return came.length ? `Drew ${summary(came)}` : gone.length ? `Deleted ${summary(gone)}` : "Confirmed a box";
  }
  return summary(gone) === summary(came) ? `Moved ${summary(came)}` : `Changed ${summary(gone)} to ${summary(came)}`;
}

function summary(boxes) {
  const byClass = [...Map.groupBy(boxes, (box) => box[0])];
  return byClass.map(([label, own]) => counted(own.length, `${label} box`, `${label} boxes`)).join(", ") || "no box";
}
