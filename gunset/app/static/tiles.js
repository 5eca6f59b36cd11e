// One item of the grid: an image, a box's crop, or two related images side by side.

import { button, make } from "./page.js";
import { coloured, dot, pixelsOf, post, state } from "./state.js";

const SVG = "http://www.w3.org/2000/svg";
const CROP_MARGIN = 1.3;

function outline([label, x1, y1, x2, y2], kind) {
  const rect = document.createElementNS(SVG, "rect");
  for (const [name, value] of Object.entries({ x: x1, y: y1, width: x2 - x1, height: y2 - y1, class: kind })) {
    rect.setAttribute(name, value);
  }
  return coloured(rect, label);
}

function regionAround([, x1, y1, x2, y2], { width, height }) {
  const half = Math.max(8, (CROP_MARGIN * Math.max(x2 - x1, y2 - y1)) / 2);
  const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
  const corners = [Math.max(0, x - half), Math.max(0, y - half), Math.min(width, x + half), Math.min(height, y + half)];
  return corners.map(Math.round);
}

// `spare` holds images that are already loaded, by address, so that a change of label does not blink.
export function frame(image, sidePx, { box, spare = new Map(), badges = true } = {}) {
  const region = box ? regionAround(box, image) : [0, 0, image.width, image.height];
  const src = pixelsOf(image.file, { side: sidePx, ...(box ? { region } : {}) });
  const pixels = spare.get(src) ?? make("img", { src, alt: "", draggable: false, decoding: "async" });
  spare.delete(src);
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", [region[0], region[1], region[2] - region[0], region[3] - region[1]].join(" "));
  for (const each of box ? [box] : image.boxes) svg.append(outline(each, each[5] ? "proposed" : ""));
  for (const each of image.highlights ?? []) svg.append(outline(each, each[5] ? "meant proposed" : "meant"));
  const isDropped = image.status === "rejected";
  const words = [statusOf(image) && make("span", { className: "status" }, statusOf(image))];
  words.push(image.tags.map((tag) => make("span", {}, tag)));
  const className = `frame${isDropped && state.view.queue !== "dropped" ? " dropped" : ""}`;
  return make("div", { className }, pixels, svg, badges && make("div", { className: "badges" }, words));
}

function statusOf({ status, complete }) {
  if (status === "rejected") return "dropped";
  return status === "uncertain" || status === "unlabelled" ? status : complete ? "" : "incomplete";
}

function side(image, sidePx, options) {
  const label = options.box?.[0] ?? image.label;
  const name = make("span", {}, label ?? image.file.split("/").at(-1));
  const caption = make("div", { className: "caption" }, label && dot(label), name, make("small", {}, image.split));
  const element = make("div", { className: "side", title: image.file }, frame(image, sidePx, options), caption);
  element.dataset.file = image.file;
  return element;
}

export function makeTile(item, sidePx, spare, choose) {
  const box = item.key.length > 1 ? item.key.slice(1) : undefined;
  const images = item.partner ? [item, item.partner] : [item];
  const sides = images.map((image) => side(image, sidePx, { box, spare }));
  if (item.partner && state.about.is_editable) {
    sides.forEach((element, at) => {
      const onclick = (event) => {
        event.stopPropagation();
        choose(images[at].file, images[1 - at].file);
      };
      element.append(button("Keep this one", onclick, { key: "[]"[at], className: "choose", tabIndex: -1 }));
    });
  }
  if (item.partner && state.view.queue === "labels_disagree") {
    post("overlay", { file: item.file, other: item.partner.file }).then(
      (boxes) => sides[0].querySelector("svg").append(...boxes.map((each) => outline(each, "proposed"))),
      () => {}, // Both images are still shown, each with its own boxes.
    );
  }
  const note = item.partner ? item.note.replace(item.partner.file, "the one on the right") : item.note;
  return make(
    "div",
    { className: "tile", role: "option" },
    make("div", { className: "sides" }, sides),
    hasNotes() && make("div", { className: "note", title: item.note }, note),
    make("div", { className: "tick" }, "✓"),
  );
}

export const hasNotes = () => !!(state.view.queue || state.view.divide || state.view.like.length);
