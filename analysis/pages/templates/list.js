// The list. Only the rows in sight exist, so its length costs nothing.
const ROW_PX = 64;
const FILTERS = ["source", "model", "scaling"];
const collator = new Intl.Collator(undefined, { numeric: true });
// The controls for scaling serve for levels too.
const valueOf = (s, name) => (name === "scaling" ? (s.scaling ?? s.level) : s[name]);
const byScaling = (a, b) => (valueOf(a, "scaling") ?? 0) - (valueOf(b, "scaling") ?? 0);
const worst = (error) => (a, b) => (b.quality?.[error] ?? -1) - (a.quality?.[error] ?? -1);
const ORDERS = {
  source: (a, b) => collator.compare(a.source, b.source) || byScaling(a, b),
  scaling: byScaling,
  band_error: worst("band_error"),
  log_error: worst("log_error"),
};
const TARGETS = new Set(SET.stimuli.map(targetOf));
let listed = [];

function drawRows() {
  const first = Math.max(0, Math.floor($("list").scrollTop / ROW_PX) - 2);
  const rows = listed.slice(first, first + $("list").clientHeight / ROW_PX + 5).map((s, k) => {
    const error = s.quality ? `error ${percent(s.quality.band_error)}` : "";
    const lines = [
      element("b", {}, s.source),
      element("small", {}, variant(s) || (TARGETS.has(s) ? (SET.level ? "reference" : "original") : s.id)),
      element("small", {}, error, ...badges(s)),
    ];
    const row = element(
      "div",
      { className: "row", role: "option", ariaSelected: s === current, onclick: () => choose(s) },
      element("img", { src: `${s.file}.jpg`, alt: "" }),
      element("div", {}, ...lines),
    );
    row.style.top = `${(first + k) * ROW_PX}px`;
    return row;
  });
  $("rows").replaceChildren(...rows);
}

function choose(stimulus) {
  const [list, top] = [$("list"), listed.indexOf(stimulus) * ROW_PX];
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_PX - list.clientHeight));
  if (stimulus !== current) show(stimulus);
  drawRows();
}

function filter() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  listed = SET.stimuli.filter(
    (s) =>
      FILTERS.every((name) => [String(valueOf(s, name)), ""].includes($(name).value)) &&
      (s.flaws.length || !$("flawed").checked) &&
      words.every((word) => `${s.source} ${variant(s)} ${s.flaws}`.toLowerCase().includes(word)),
  );
  if ($("sort").value) listed.sort(ORDERS[$("sort").value]);
  $("count").textContent = `${listed.length} of ${SET.stimuli.length}`;
  $("rows").style.height = `${listed.length * ROW_PX}px`;
  $("list").scrollTop = 0;
  const first = listed.find((s) => s.target !== null) ?? listed[0];
  if (first) choose(first);
  else drawRows();
}

function csv() {
  const measures = ["converged", "near_copy", "band_error", "log_error"];
  const columns = ["id", "source", "model", SET.level ? "level" : "scaling", "seed"];
  const rows = listed.map((s) => [
    ...columns.map((name) => s[name]),
    ...measures.map((name) => s.quality?.[name]),
    `${s.file}.png`,
  ]);
  // A leading apostrophe keeps a spreadsheet from running text as a formula.
  const cell = (value) =>
    typeof value === "string" ? `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : (value ?? "");
  return [[...columns, ...measures, "file"], ...rows].map((row) => `${row.map(cell)}\n`).join("");
}

for (const name of FILTERS) {
  const values = [...new Set(SET.stimuli.map((s) => valueOf(s, name)).filter(Boolean))];
  values.sort(name === "scaling" ? (a, b) => a - b : collator.compare);
  for (const value of values) $(name).append(new Option(value, value));
  $(name).disabled = !values.length;
}
for (const name of [...FILTERS, "sort", "flawed", "search"]) $(name).oninput = filter;
$("list").onscroll = drawRows;
window.addEventListener("resize", drawRows);
$("index").onclick = () => {
  $("index").href = URL.createObjectURL(new Blob([csv()], { type: "text/csv" }));
};
document.onkeydown = (event) => {
  if (event.target.matches("select, #search") || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const button = { f: flickering ? "side" : "flicker", w: "windows", 0: "fit", 1: "actual" }[event.key];
  if (step && listed.length) choose(listed[listed.indexOf(current) + step] ?? current);
  else if (button) $(button).click();
  else return;
  event.preventDefault();
};
filter();
