// Building the page. Text only ever enters it as text nodes, so a name or a tag cannot become markup.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

export const button = (text, onclick, { key, ...properties } = {}) =>
  make("button", { type: "button", onclick, ...properties }, text, key && make("kbd", {}, key));

export const number = (value) => value.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const localTime = (utc) =>
  new Date(`${utc.replace(" ", "T")}Z`).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

let toastTimer;

export function toast(text, { failed = false, stays = failed, undo } = {}) {
  const element = $("toast");
  fill(element, make("span", {}, text), undo && button("Undo", undo), failed && button("Close", () => toast("")));
  element.className = failed ? "failed" : "";
  element.hidden = !text;
  clearTimeout(toastTimer);
  if (!stays) toastTimer = setTimeout(() => (element.hidden = true), 4000 + 40 * text.length);
}

// Resolve to the form's fields, with the button that was pressed as `pressed`, or to null.
export function ask(title, contents, buttons = {}) {
  const dialog = document.querySelector("dialog");
  const submits = Object.entries(buttons).map(([value, text], at) =>
    make("button", { value, className: at ? "" : "primary" }, text),
  );
  const close = button(submits.length ? "Cancel" : "Close", () => dialog.close());
  const form = make("form", { method: "dialog" }, make("h2", {}, title), contents);
  form.append(make("div", { className: "buttons" }, submits, close));
  fill(dialog, form).showModal();
  form.querySelector("input[type=text]")?.select();
  return new Promise((resolve) => {
    form.onsubmit = (event) => resolve(Object.assign(new FormData(form), { pressed: event.submitter.value }));
    dialog.onclose = () => dialog.open || resolve(null);
  });
}

export function textField(label, value = "", { suggestions = [], required = true } = {}) {
  const input = make("input", { type: "text", name: "text", value, required, autocomplete: "off" });
  input.setAttribute("list", "suggestions");
  const list = make("datalist", { id: "suggestions" }, suggestions.map((each) => make("option", { value: each })));
  return make("label", {}, label, input, list);
}

export function choiceField(label, name, choices, chosen) {
  const options = choices.map((value) => make("option", { value, selected: value === chosen }, value));
  return make("label", {}, label, make("select", { name }, options));
}
