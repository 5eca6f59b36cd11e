// The grid. It holds only the items near the window, and draws only those in it.

import { $ } from "./page.js";
import { announce, go, post, state } from "./state.js";
import { hasNotes, makeTile } from "./tiles.js";

const TILE_SIDES = [96, 128, 170, 230, 320, 460];
const AHEAD = 120;
const MOST_HELD = 6000;
const MOST_AT_ONCE = 5000;
const READ_AHEAD = 10;
const MOST_KEPT_IN_PLACE = 400;
const CAPTION_PX = 21;
const NOTE_PX = 32;

const idOf = (item) => JSON.stringify(item.key);

class Grid {
  // `listing` is the server's last reply, or has only `pending` or `error`.
  listing = { pending: "Reading the dataset" };
  items = new Map();
  cursor = 0;
  // With `hasAll`, these are the items that are left out.
  ticked = new Map();
  hasAll = false;
  #tiles = new Map();
  #size = 2;
  #loads = 0;
  loading;
  #isFetching = false;
  #shownView;

  start(choose) {
    this.choose = choose;
    $("scroller").onscroll = () => this.draw();
    $("grid").onclick = (event) => this.#click(event);
    new ResizeObserver(() => this.draw()).observe($("scroller"));
  }

  get total() {
    return this.listing.total ?? 0;
  }

  get current() {
    return this.items.get(this.cursor);
  }

  get selectedCount() {
    return this.hasAll ? this.total - this.ticked.size : this.ticked.size;
  }

  // What an action applies to: the selection or, with none, the item at the cursor.
  targets() {
    const view = this.#shownView;
    if (this.hasAll) return { view, keys: [...this.ticked.values()], stamp: this.listing.stamp };
    return { view, keys: this.ticked.size ? [...this.ticked.values()] : this.current ? [this.current.key] : [] };
  }

  // Resolves once the grid is up to date, even if a later call has overtaken this one.
  load() {
    return (this.loading = this.#load());
  }

  async #load() {
    const load = ++this.#loads;
    const isSameView = JSON.stringify(state.view) === JSON.stringify({ ...this.#shownView, ahead: undefined });
    const view = { ...state.view, ahead: isSameView ? this.#ahead() : [] };
    const [first, last] = isSameView ? this.#inWindow() : [0, 0];
    const start = Math.max(0, first - AHEAD);
    const asked = { view, start, count: last + 2 * AHEAD - start, counts: true, around: isSameView ? "" : state.open };
    const listing = await post("items", asked).catch(({ message }) => ({ error: message }));
    if (load !== this.#loads) return this.loading;
    const before = isSameView && this.current && idOf(this.current);
    if (!isSameView || (this.hasAll && listing.stamp !== this.listing.stamp)) this.clear();
    if (!isSameView) $("scroller").scrollTop = this.cursor = 0;
    this.items = new Map(listing.items?.map((item, at) => [listing.start + at, item]));
    this.listing = listing;
    this.#shownView = view;
    const found = listing.found ?? [...this.items].find(([, item]) => idOf(item) === before)?.[0];
    this.cursor = found ?? Math.max(0, Math.min(this.cursor, this.total - 1));
    announce("listing");
    this.draw();
    return listing.found && this.moveTo(listing.found);
  }

  // A list that learns from each answer is told what the user may already have read, so that it stays in place.
  #ahead() {
    const isLearning = state.view.divide || state.view.queue === "odd_class";
    const count = isLearning && this.cursor < MOST_KEPT_IN_PLACE ? this.cursor + READ_AHEAD : 0;
    return Array.from({ length: count }, (_, at) => this.items.get(at)?.key).filter(Boolean);
  }

  // All that is listed, as an action takes it.
  everything() {
    return { view: this.#shownView, stamp: this.listing.stamp };
  }

  #layout() {
    const isWide = [...this.items.values()].slice(0, AHEAD).some((item) => item.partner);
    const side = TILE_SIDES[this.#size] * (isWide ? 1.2 : 1);
    const columns = Math.max(1, Math.round($("grid").clientWidth / (side * (isWide ? 2 : 1))));
    const width = $("grid").clientWidth / columns;
    const height = Math.round(width / (isWide ? 2 : 1)) + CAPTION_PX + (hasNotes() ? NOTE_PX : 0);
    return { columns, width, height, sidePx: Math.min(1024, 64 * Math.ceil((side * 1.2 * devicePixelRatio) / 64)) };
  }

  #inWindow({ columns, height } = this.#layout()) {
    const { scrollTop, clientHeight } = $("scroller");
    const [top, bottom] = [Math.floor(scrollTop / height) - 1, Math.ceil((scrollTop + clientHeight) / height) + 1];
    return [Math.max(0, top * columns), Math.min(this.total, bottom * columns)];
  }

  draw() {
    const layout = this.#layout();
    const { columns, width, height, sidePx } = layout;
    $("grid").style.height = `${Math.ceil(this.total / columns) * height}px`;
    const [first, last] = this.#inWindow(layout);
    const { view, about } = state;
    const prefix = JSON.stringify([sidePx, view.queue, view.condition, hasNotes(), about.classes, about.is_editable]);
    const wanted = new Map();
    for (let at = first; at < last; at++) {
      // Two boxes of one image can be equal.
      let signature = this.items.has(at) && prefix + JSON.stringify(this.items.get(at));
      while (wanted.has(signature)) signature += "+";
      if (signature) wanted.set(signature, at);
    }
    const spare = new Map();
    for (const [signature, tile] of this.#tiles) {
      if (wanted.has(signature)) continue;
      for (const pixels of tile.querySelectorAll("img")) spare.set(pixels.getAttribute("src"), pixels);
      tile.remove();
      this.#tiles.delete(signature);
    }
    for (const [signature, at] of wanted) {
      const item = this.items.get(at);
      if (!this.#tiles.has(signature)) {
        this.#tiles.set(signature, $("grid").appendChild(makeTile(item, sidePx, spare, this.choose)));
      }
      const tile = this.#tiles.get(signature);
      const place = { left: (at % columns) * width, top: Math.floor(at / columns) * height, width, height };
      for (const [name, pixels] of Object.entries(place)) tile.style[name] = `${pixels}px`;
      tile.dataset.at = at;
      tile.ariaSelected = this.ticked.has(idOf(item)) !== this.hasAll;
      tile.classList.toggle("cursor", at === this.cursor);
    }
    for (const pixels of spare.values()) pixels.removeAttribute("src"); // That cancels its request.
    if (!this.#isFetching && wanted.size < last - first) this.#fetchWindow(first, last);
  }

  async #fetchWindow(first, last) {
    this.#isFetching = true;
    if (this.items.size > MOST_HELD) this.items = new Map([...this.items].filter(([at]) => at === this.cursor));
    const hasThem = await this.#fetch(Math.max(0, first - AHEAD / 2), last + AHEAD);
    this.#isFetching = false;
    if (hasThem) this.draw();
  }

  async #fetch(start, end) {
    const load = this.#loads;
    const count = Math.min(end - start, MOST_AT_ONCE);
    const reply = await post("items", { view: this.#shownView, start, count }).catch(() => null);
    if (!reply || load !== this.#loads) return !!reply;
    if (reply.stamp === this.listing.stamp) reply.items.forEach((item, at) => this.items.set(start + at, item));
    else await this.load();
    return true;
  }

  async moveTo(at, { selecting = false } = {}) {
    const from = this.cursor;
    const to = (this.cursor = Math.max(0, Math.min(at, this.total - 1)));
    const { columns, height } = this.#layout();
    const [scroller, top] = [$("scroller"), Math.floor(to / columns) * height];
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + height - scroller.clientHeight));
    const [low, high] = selecting ? [Math.min(from, to), Math.max(from, to)] : [to, to];
    for (let each = low; each <= high && this.total; each++) {
      if (!this.items.has(each)) await this.#fetch(each, high + AHEAD);
      if (selecting) this.#tick(each, !this.hasAll);
    }
    this.#changed();
  }

  step(across, down, options) {
    return this.moveTo(this.cursor + across + down * this.#layout().columns, options);
  }

  turnPage(direction) {
    return this.step(0, direction * Math.max(1, Math.floor($("scroller").clientHeight / this.#layout().height)));
  }

  resize(by) {
    this.#size = Math.max(0, Math.min(this.#size + by, TILE_SIDES.length - 1));
    this.draw();
    return this.moveTo(this.cursor);
  }

  toggle() {
    if (this.current) this.#tick(this.cursor, !this.ticked.has(idOf(this.current)));
    this.#changed();
  }

  selectAll() {
    this.ticked.clear();
    this.hasAll = this.total > 0;
    this.#changed();
  }

  clear() {
    this.ticked.clear();
    this.hasAll = false;
    this.#changed();
  }

  #tick(at, isTicked) {
    const item = this.items.get(at);
    if (item && isTicked) this.ticked.set(idOf(item), item.key);
    else if (item) this.ticked.delete(idOf(item));
  }

  #changed() {
    this.draw();
    announce("selection");
  }

  #click(event) {
    const at = event.target.closest(".tile")?.dataset.at;
    if (at === undefined) return;
    if (event.shiftKey) return this.moveTo(+at, { selecting: true });
    this.cursor = +at;
    if (event.target.matches(".tick") || event.ctrlKey || event.metaKey || this.selectedCount) return this.toggle();
    this.draw();
    go({ open: event.target.closest(".side")?.dataset.file ?? this.current.file });
  }
}

export const grid = new Grid();
