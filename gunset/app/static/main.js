// Starting the page, and keeping it up with the server.

import { drawBars, press } from "./commands.js";
import { choose, isDeciding, place } from "./decisions.js";
import { drawFacts, loadDetail } from "./detail.js";
import { grid } from "./grid.js";
import { $ } from "./page.js";
import { drawCounts, drawHeading, drawTasks } from "./panels.js";
import { stage } from "./stage.js";
import { events, go, post, readAddress, showsBoxes, state } from "./state.js";

const POLL_MS = 700;
const AUDIT_AFTER_MS = 600; // The first images have the processor to themselves.

const on = (name, ...steps) => events.addEventListener(name, () => steps.forEach((step) => step()));

function drawControls() {
  const { where, sort, like, divide, queue } = state.view;
  const isFixed = !!divide || queue === "odd_class";
  $("where").value = where;
  Object.assign($("sort"), { value: sort, disabled: isFixed || like.length > 0 });
  for (const each of $("show").children) {
    Object.assign(each, { ariaPressed: (each.dataset.show === "boxes") === showsBoxes(), disabled: isFixed });
  }
}

// Return whether the dataset has been read.
async function poll() {
  const about = await post("state").catch(({ message }) => ({ ...state.about, notice: message, tasks: [] }));
  if (about.pending) return false;
  const before = state.about;
  state.about = about;
  if (about.name) document.title = `${($("name").textContent = about.name)} · gunset`;
  Object.assign($("notice"), { hidden: !about.notice, textContent: about.notice });
  drawTasks();
  // A new workspace names its files otherwise.
  if (before.name && before.is_editable !== about.is_editable) location.search = "";
  const shown = grid.listing.revision ?? before.revision;
  if (before.name && `${shown}` !== `${about.revision}` && !isDeciding()) {
    await grid.load();
    if (state.open && !stage.draft && !isDeciding()) await loadDetail();
  }
  return true;
}

grid.start(choose);
stage.start(place);
$("search").onsubmit = (event) => {
  event.preventDefault();
  go({ where: $("where").value.trim() });
  $("scroller").focus();
};
$("where").oninput = () => $("where").value || go({ where: "" });
$("sort").onchange = () => go({ sort: $("sort").value });
$("show").onclick = ({ target }) => go({ show: target.dataset.show, like: [] });
addEventListener("keydown", press);
// After a click, Space and Enter are for the grid again, and not for the button.
addEventListener("click", ({ detail, target }) => {
  if (detail && target.closest("button") && !target.closest("dialog")) document.activeElement.blur();
});
addEventListener("beforeunload", (event) => (isDeciding() || stage.draft) && event.preventDefault());
addEventListener("popstate", readAddress);

while (!(await poll()));
on("view", drawControls, () => grid.load());
on("open", loadDetail, drawBars);
on("listing", drawCounts, drawHeading, drawTasks, drawBars);
on("selection", drawBars);
on("picked", drawFacts, drawBars);
readAddress();
setTimeout(() => post("audit").catch(() => {}), AUDIT_AFTER_MS);
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden) await poll().catch(reportError);
}
