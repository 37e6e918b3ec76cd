// What the controls, the mouse and the keys do. Each change ends by recording the new address.
const WHEEL_PER_DOUBLING = 400;
/** Browsers limit how often an address may change, so the wheel's is recorded when it rests. */
const WHEEL_REST_MS = 150;
const ARROWS = { ArrowUp: -1, ArrowDown: 1 };
let wheelTimer = null;

function on(id, type, change, gesture) {
  $(id).addEventListener(type, (event) => {
    change(event);
    record(gesture);
  });
}

function listAgain() {
  filter();
  $("list").scrollTop = 0;
  choose(firstToShow());
}

function chooseRow(event) {
  const row = event.target.closest(".row");
  if (row) choose(listed[row.dataset.position]);
}

function setFlicker(wanted) {
  flickering = wanted;
  arrange();
}

function fit() {
  view.fitted = true;
  draw();
}

function turnWheel(event) {
  event.preventDefault();
  zoomAbout(imagePoint(event), view.zoom * 2 ** (-event.deltaY / WHEEL_PER_DOUBLING));
  clearTimeout(wheelTimer);
  wheelTimer = setTimeout(record, WHEEL_REST_MS, "looking");
}

function grab(event) {
  event.currentTarget.setPointerCapture(event.pointerId);
  pointer = imagePoint(event);
}

function movePointer(event) {
  const [x, y] = imagePoint(event);
  if (event.currentTarget.hasPointerCapture(event.pointerId)) {
    lookAt(view.x + pointer[0] - x, view.y + pointer[1] - y, view.zoom);
  } else {
    pointer = [x, y];
    if ($("windows").checked) draw();
  }
  const [eccentricity] = toField(...pointer);
  $("position").textContent = `${eccentricity.toFixed(1)}° from fixation`;
}

function pressKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const buttons = { f: flickering ? "side" : "flicker", w: "windows", 0: "fit", 1: "actual" };
  const button = buttons[event.key.toLowerCase()];
  if (event.key in ARROWS) step(ARROWS[event.key]);
  else if (button && event.target !== $("search")) $(button).click();
  else return;
  event.preventDefault();
}

for (const name of [...FILTERS, "sort", "flawed"]) on(name, "input", listAgain);
on("search", "input", listAgain, "typing");
on("rows", "click", chooseRow);
on("side", "click", () => setFlicker(false));
on("flicker", "click", () => setFlicker(true));
on("pace", "input", arrange);
on("windows", "input", draw);
on("mark", "input", draw);
on("fit", "click", fit);
on("actual", "click", () => lookAt(view.x, view.y, 1));
for (const menu of document.querySelectorAll("select")) {
  // A menu that kept the focus would take the next key for a choice.
  menu.onchange = () => $("list").focus({ preventScroll: true });
}
for (const canvas of document.querySelectorAll("canvas")) {
  canvas.onwheel = turnWheel;
  canvas.onpointerdown = grab;
  canvas.onpointermove = movePointer;
  canvas.onpointerup = () => record("looking");
}
document.onkeydown = pressKey;
document.onkeyup = (event) => {
  // However far a held key runs down the list, that is one step for Back.
  if (event.key in ARROWS) record();
};
$("index").onclick = () => {
  $("index").href = URL.createObjectURL(new Blob([csv()], { type: "text/csv" }));
};
$("list").onscroll = drawRows;
new ResizeObserver(drawRows).observe($("list"));
new ResizeObserver(draw).observe($("stage"));
printing.onchange = arrange;
window.onpopstate = restore;

fillMenus();
restore();
