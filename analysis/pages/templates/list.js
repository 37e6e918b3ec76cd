// The list. Only the rows in sight exist, so its length costs nothing.
const ROW_PX = 64;
const SPARE_ROWS = 2;
const FILTERS = ["source", "model", "scaling"];
const collator = new Intl.Collator(undefined, { numeric: true });

/** The controls for scaling serve for levels too. */
const valueOf = (stimulus, name) =>
  name === "scaling" ? (stimulus.scaling ?? stimulus.level) : stimulus[name];
const byScaling = (a, b) => (valueOf(a, "scaling") ?? 0) - (valueOf(b, "scaling") ?? 0);
const worst = (error) => (a, b) => (b.quality?.[error] ?? -1) - (a.quality?.[error] ?? -1);
const ORDERS = {
  source: (a, b) => collator.compare(a.source, b.source) || byScaling(a, b),
  scaling: byScaling,
  band_error: worst("band_error"),
  log_error: worst("log_error"),
};
let listed = [];

function fillMenus() {
  for (const name of FILTERS) {
    const all = new Set(SET.stimuli.map((stimulus) => valueOf(stimulus, name)));
    const values = [...all].filter((value) => value !== null && value !== "");
    values.sort(name === "scaling" ? (a, b) => a - b : collator.compare);
    for (const value of values) $(name).append(new Option(value, value));
    $(name).disabled = !values.length;
  }
}

function rowOf(stimulus, position) {
  const measure = $("sort").value === "log_error" ? "log_error" : "band_error";
  const error = stimulus.quality ? `${spoken(measure)} ${percent(stimulus.quality[measure])}` : "";
  const words = element(
    "div",
    {},
    element("b", {}, stimulus.source),
    element("small", {}, variant(stimulus) || stimulus.id),
    element("small", {}, error, ...badges(stimulus)),
  );
  const row = element(
    "div",
    { className: "row", role: "option", ariaSelected: stimulus === current },
    element("img", { src: stimulus.thumbnail, alt: "" }),
    words,
  );
  row.dataset.position = position;
  row.style.top = `${position * ROW_PX}px`;
  return row;
}

function drawRows() {
  const { scrollTop, clientHeight } = $("list");
  const first = Math.max(0, Math.floor(scrollTop / ROW_PX) - SPARE_ROWS);
  const end = Math.ceil((scrollTop + clientHeight) / ROW_PX) + SPARE_ROWS;
  const rows = listed.slice(first, end).map((stimulus, k) => rowOf(stimulus, first + k));
  $("rows").replaceChildren(...rows);
}

/** Show a stimulus, or none, and bring its row into sight. */
function choose(stimulus, whyNone = "No stimulus matches the search and the menus.") {
  const list = $("list");
  const top = listed.indexOf(stimulus) * ROW_PX;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_PX - list.clientHeight));
  show(stimulus, whyNone);
  drawRows();
}

function step(by) {
  const next = listed[listed.indexOf(current) + by];
  if (next) choose(next);
}

function isFound(stimulus, query) {
  // An id is matched in one piece, since its hash may hold any digit that is among the words.
  if (stimulus.id.toLowerCase().includes(query)) return true;
  const text = `${stimulus.source} ${variant(stimulus)} ${stimulus.flaws}`.toLowerCase();
  return query.split(/\s+/).every((word) => text.includes(word));
}

/** List what the search and the menus ask for. */
function filter() {
  const query = $("search").value.trim().toLowerCase();
  listed = SET.stimuli.filter((stimulus) => isFound(stimulus, query));
  for (const name of FILTERS) {
    const wanted = $(name).value;
    if (wanted) listed = listed.filter((stimulus) => String(valueOf(stimulus, name)) === wanted);
  }
  if ($("flawed").checked) listed = listed.filter((stimulus) => stimulus.flaws.length);
  if ($("sort").value) listed.sort(ORDERS[$("sort").value]);
  $("count").textContent = `${listed.length} of ${SET.stimuli.length}`;
  $("rows").style.height = `${listed.length * ROW_PX}px`;
}

/** The one whose id was searched for, or else the first that has a target to be seen beside. */
function firstToShow() {
  const named = listed.find((stimulus) => stimulus.id === $("search").value.trim());
  return named ?? listed.find(targetOf) ?? listed[0] ?? null;
}

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  // A leading apostrophe keeps a spreadsheet from running text as a formula.
  const text = value.replace(/^[=+\-@\t\r]/, "'$&");
  return `"${text.replaceAll('"', '""')}"`;
}

function csv() {
  const columns = ["id", "source", "model", SET.level ? "level" : "scaling", "seed"];
  const measures = ["converged", "near_copy", "band_error", "log_error"];
  const rows = listed.map((stimulus) => [
    ...columns.map((name) => stimulus[name]),
    ...measures.map((name) => stimulus.quality?.[name]),
    stimulus.file,
  ]);
  const lines = [[...columns, ...measures, "file"], ...rows].map((row) => row.map(csvCell).join());
  // Without the byte order mark, Excel misreads accented names.
  return `\ufeff${lines.join("\n")}\n`;
}
