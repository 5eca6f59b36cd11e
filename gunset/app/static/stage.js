// One image at any zoom, on which boxes are picked, moved and drawn. A box is [label, x1, y1, x2, y2, uncertain].

import { $, fill, make } from "./page.js";
import { announce, coloured, pixelsOf, state } from "./state.js";

const LEAST_DRAG_PX = 4;
const MOST_ZOOM = 40;
const HANDLES = { nw: [1, 2], n: [2], ne: [3, 2], e: [3], se: [3, 4], s: [4], sw: [1, 4], w: [1] };

export const isSame = (a, b) => !!a && !!b && a.slice(0, 5).every((value, at) => value === b[at]);
const area = ([, x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);

class Stage {
  image;
  picked;
  // The picked box as it has been moved, or a new one, until it is stored.
  draft;
  // Boxes that are not the image's own, each with the name of its style.
  extras = [];
  pen;
  // How many boxes have been stored. A reply from before the last one would take that away again.
  changes = 0;
  #pixels;
  #scale = 1;
  #left = 0;
  #top = 0;

  start(place) {
    this.place = place;
    $("stage").onpointerdown = (event) => this.image && this.#drag(event);
    $("stage").oncontextmenu = (event) => event.preventDefault();
    $("stage").onwheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 400), this.#inStage(event));
    };
    new ResizeObserver(() => this.image && this.fit()).observe($("stage"));
  }

  show(image, picked) {
    const isAnother = image?.file !== this.image?.file;
    this.image = image;
    if (isAnother) [this.picked, this.draft, this.extras] = [picked, undefined, []];
    if (!image) return fill($("canvas"));
    this.picked = image.boxes.find((box) => isSame(box, this.picked));
    if (isAnother) this.#pixels = make("img", { src: pixelsOf(image.file), alt: image.file });
    return isAnother ? this.fit() : this.draw();
  }

  fit() {
    const [{ clientWidth, clientHeight }, { width, height }] = [$("stage"), this.image];
    this.#scale = Math.min((clientWidth - 48) / width, (clientHeight - 48) / height);
    [this.#left, this.#top] = [(clientWidth - width * this.#scale) / 2, (clientHeight - height * this.#scale) / 2];
    this.draw();
  }

  zoom(by, [x, y] = this.#focus()) {
    const least = Math.min(1, 100 / Math.max(this.image.width, this.image.height));
    const ratio = Math.max(least, Math.min(this.#scale * by, MOST_ZOOM)) / this.#scale;
    [this.#scale, this.#left, this.#top] = [this.#scale * ratio, x - (x - this.#left) * ratio, y - (y - this.#top) * ratio];
    this.draw();
  }

  pan(across, down) {
    [this.#left, this.#top] = [this.#left + across, this.#top + down];
    this.draw();
  }

  draw() {
    const { width, height, boxes } = this.image;
    const place = { left: this.#left, top: this.#top, width: width * this.#scale, height: height * this.#scale };
    for (const [name, pixels] of Object.entries(place)) $("canvas").style[name] = `${pixels}px`;
    $("stage").className = state.about.is_editable ? "editable" : "";
    const active = this.draft ?? this.picked;
    fill(
      $("canvas"),
      this.#pixels,
      boxes.filter((box) => box !== this.picked).map((box) => this.#outline(box, box[5] ? "proposed" : "")),
      this.extras.map(([box, style]) => this.#outline(box, style)),
      active && this.#outline(active, this.draft ? "picked proposed" : "picked"),
    );
  }

  pick(box) {
    this.store();
    this.picked = this.image.boxes.find((each) => isSame(each, box));
    this.#changed();
  }

  pickNext() {
    const { boxes } = this.image;
    this.pick(boxes[(boxes.indexOf(this.picked) + 1) % boxes.length]);
  }

  startBox() {
    this.pick(undefined);
    const [x, y] = this.#inImage(this.#focus());
    const half = 50 / this.#scale;
    this.draft = this.#tidied([this.#penClass(), x - half, y - half, x + half, y + half]);
    this.#changed();
  }

  // Move the whole box, or only these of its coordinates.
  shift(box, across, down, moving = [1, 2, 3, 4]) {
    if (moving.length === 4) {
      across = Math.max(-box[1], Math.min(across, this.image.width - box[3]));
      down = Math.max(-box[2], Math.min(down, this.image.height - box[4]));
    }
    const moved = box.slice(0, 5).map((value, at) => (moving.includes(at) ? value + (at % 2 ? across : down) : value));
    this.draft = this.#tidied(moved);
    this.#changed();
  }

  setClass(label) {
    this.pen = label;
    const active = this.draft ?? this.picked;
    if (active) this.draft = [label, ...active.slice(1, 5)];
    this.store();
    this.#changed();
  }

  remove() {
    this.image.boxes = this.image.boxes.filter((each) => each !== this.picked);
    this.changes++;
    this.discard();
  }

  discard() {
    if (!this.draft) this.picked = undefined;
    this.draft = undefined;
    this.#changed();
  }

  // The box stays dashed until the server has it, and further edits meanwhile start from it.
  store() {
    if (!this.draft) return;
    const [old, box] = [this.picked, this.draft];
    this.draft = undefined;
    this.picked = [...box, true];
    this.image.boxes = [...this.image.boxes.filter((each) => each !== old), this.picked];
    this.changes++;
    this.place(this.image.file, old?.slice(0, 5), box);
    this.#changed();
  }

  get activeClass() {
    return (this.draft ?? this.picked)?.[0] ?? this.#penClass();
  }

  #penClass() {
    return state.about.classes.includes(this.pen) ? this.pen : state.about.classes[0];
  }

  #changed() {
    this.draw();
    announce("picked");
  }

  #focus() {
    const box = this.draft ?? this.picked;
    if (!box) return [$("stage").clientWidth / 2, $("stage").clientHeight / 2];
    return [this.#left + ((box[1] + box[3]) / 2) * this.#scale, this.#top + ((box[2] + box[4]) / 2) * this.#scale];
  }

  #inStage({ clientX, clientY }) {
    const { left, top } = $("stage").getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #inImage([x, y]) {
    return [(x - this.#left) / this.#scale, (y - this.#top) / this.#scale];
  }

  #tidied([label, x1, y1, x2, y2]) {
    const inside = (value, side) => Math.max(0, Math.min(Math.round(value * 100) / 100, side));
    const [xs, ys] = [[x1, x2].map((x) => inside(x, this.image.width)), [y1, y2].map((y) => inside(y, this.image.height))];
    return [label, Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  }

  #outline([label, x1, y1, x2, y2], style) {
    const element = coloured(make("div", { className: `box ${style}` }, make("em", {}, label)), label);
    for (const [name, pixels] of Object.entries({ left: x1, top: y1, width: x2 - x1, height: y2 - y1 })) {
      element.style[name] = `${pixels * this.#scale}px`;
    }
    for (const [name, moving] of style.includes("picked") && state.about.is_editable ? Object.entries(HANDLES) : []) {
      const [left, top] = [1, 2].map((near) => (moving.includes(near) ? "0" : moving.includes(near + 2) ? "100%" : "50%"));
      const handle = element.appendChild(make("i", { className: "handle", moving }));
      Object.assign(handle.style, { left, top, cursor: `${name}-resize` });
    }
    return element;
  }

  #drag(down) {
    const [x, y] = this.#inImage(this.#inStage(down));
    const isPanning = !state.about.is_editable || down.button > 0 || down.shiftKey;
    const held = down.target.closest(".picked") && (this.draft ?? this.picked);
    const stage = $("stage");
    let [last, hasMoved] = [down, false];
    stage.setPointerCapture(down.pointerId);
    stage.onpointermove = (event) => {
      if (!hasMoved && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < LEAST_DRAG_PX) return;
      const [toX, toY] = this.#inImage(this.#inStage(event));
      if (!hasMoved && !isPanning && !held) this.pick(undefined);
      if (isPanning) this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      else if (held) this.shift(held, toX - x, toY - y, down.target.moving);
      else this.shift([this.#penClass(), x, y, x, y], toX - x, toY - y, [3, 4]);
      [last, hasMoved] = [event, true];
    };
    stage.onlostpointercapture = () => {
      stage.onpointermove = stage.onlostpointercapture = null;
      const under = this.image.boxes.filter(([, x1, y1, x2, y2]) => x1 <= x && x <= x2 && y1 <= y && y <= y2);
      // A new box is let go, so that a class's key is for the next one.
      if (hasMoved && !isPanning) held ? this.store() : this.pick(undefined);
      else if (!hasMoved && !down.button && !down.target.moving) this.pick(under.sort((a, b) => area(a) - area(b))[0]);
    };
  }
}

export const stage = new Stage();
