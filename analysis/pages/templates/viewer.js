// The two panes. They share one view, so zooming or panning either moves both.
const view = { x: SET.width / 2, y: SET.height / 2, zoom: 1, fitted: true };
const panes = [$("target"), $("shown")];
let current = null;
let pictures = [null, null];
let flickering = false;
let phase = 0;
let timer = null;
let pointer = null;
let grid = {};

const targetOf = (stimulus) => SET.stimuli[stimulus.target] ?? null;
const TARGET = SET.level ? "reference" : "target";
const percent = (value) => `${(100 * value).toPrecision(2)}%`;
const variant = (s) =>
  [s.model, s.scaling && `scaling ${s.scaling}`, s.level && `${SET.level} ${s.level}`, s.seed !== null && `seed ${s.seed}`]
    .filter(Boolean)
    .join(", ");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const badges = (s) => s.flaws.map((flaw) => element("span", { className: "flaw" }, flaw));

async function load(stimulus) {
  if (!stimulus) return null;
  const picture = element("img", { src: `${stimulus.file}.png` });
  // A bitmap stays decoded, so that flicker keeps its pace with large pictures.
  return picture.decode().then(() => createImageBitmap(picture), () => null);
}

async function show(stimulus) {
  const before = current;
  current = stimulus;
  describe(stimulus);
  const kept = before?.target === stimulus.target && pictures.owner === before;
  const loaded = await Promise.all([kept ? pictures[0] : load(targetOf(stimulus)), load(stimulus)]);
  const stale = current === stimulus ? pictures : loaded;
  if (current === stimulus) pictures = Object.assign(loaded, { owner: stimulus });
  for (const bitmap of stale) if (!pictures.includes(bitmap)) bitmap?.close();
  if (current === stimulus) arrange();
}

function describe(s) {
  const q = s.quality;
  const spoken = ([name, value]) => [name.replaceAll("_", " "), value];
  const facts = [
    ...(q
      ? [
          ["band error", percent(q.band_error)],
          ["log error", percent(q.log_error)],
          ["statistics per pixel", q.statistics_per_pixel.toPrecision(2)],
          ...q.likeness.slice(-1).map(([at, r]) => [`likeness at ${at.toFixed(1)}°`, r.toFixed(2)]),
          ["evaluations", q.evaluations],
        ]
      : []),
    ["mean luminance", s.mean.toFixed(3)],
    ...Object.entries(q?.group_errors ?? {}).map(([name, e]) => spoken([`${name} error`, percent(e)])),
    ...Object.entries(s.settings)
      .filter(([name]) => !q || SET.level || ["window", "scales", "start"].includes(name))
      .map(([name, value]) => spoken([name, typeof value === "object" ? JSON.stringify(value) : value])),
  ];
  $("name").textContent = [s.source, variant(s)].filter(Boolean).join(": ");
  $("flaws").replaceChildren(...badges(s));
  $("facts").replaceChildren(
    ...facts.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))),
  );
  for (const [link, stimulus] of [[$("save"), s], [$("save-target"), targetOf(s)]]) {
    link.hidden = !stimulus;
    if (stimulus) Object.assign(link, { href: `${stimulus.file}.png`, download: `${stimulus.id}.png` });
  }
}

/** Show one pane or two, and start or stop the flicker. */
function arrange() {
  const paired = Boolean(targetOf(current));
  $("side").ariaPressed = !flickering;
  $("flicker").ariaPressed = flickering;
  $("side").disabled = $("flicker").disabled = !paired;
  $("windows").disabled = !current.windows;
  $("pace").hidden = !(flickering && paired);
  $("target").hidden = flickering || !paired;
  clearTimeout(timer);
  phase = 0;
  draw();
  const [on, gap] = $("pace").value.split(",").map(Number);
  const advance = () => {
    phase = (phase + (gap ? 1 : 2)) % 4;
    timer = setTimeout(advance, phase % 2 ? gap : on);
    draw();
  };
  if (flickering && paired) timer = setTimeout(advance, on);
}

function draw() {
  const stimulus = pictures.owner;
  if (!stimulus) return;
  const [width, height] = ["clientWidth", "clientHeight"].map((side) =>
    Math.round($("shown")[side] * devicePixelRatio),
  );
  if (view.fitted) {
    const zoom = 0.97 * Math.min(width / SET.width, height / SET.height);
    Object.assign(view, { x: SET.width / 2, y: SET.height / 2, zoom });
  }
  $("zoom").textContent = `${Math.round(100 * view.zoom)}%`;
  panes.forEach((pane, side) => {
    if (pane.hidden) return;
    const which = side && [1, null, 0, null][phase];
    const canvas = Object.assign(pane.firstElementChild, { width, height });
    paint(canvas.getContext("2d"), stimulus, pictures[which]);
    const missing = "The picture is missing. Run browse again.";
    const caption = which === null ? "" : !pictures[which] ? missing : which ? variant(stimulus) : TARGET;
    pane.lastElementChild.textContent = caption;
  });
  $("stage").dataset.showing = stimulus.id;
}

function paint(pen, stimulus, picture) {
  const { width, height } = pen.canvas;
  const mean = Math.min(1, (targetOf(stimulus) ?? stimulus).mean);
  pen.fillStyle = `color(srgb-linear ${mean} ${mean} ${mean})`;
  pen.fillRect(0, 0, width, height);
  const [left, top] = [width / 2 - view.x * view.zoom, height / 2 - view.y * view.zoom];
  pen.setTransform(view.zoom, 0, 0, view.zoom, Math.round(left), Math.round(top));
  pen.imageSmoothingEnabled = view.zoom < 4 && view.zoom % 1 > 0;
  pen.imageSmoothingQuality = "high";
  if (picture) pen.drawImage(picture, 0, 0);
  const unit = devicePixelRatio / view.zoom;
  const stroke = (path, color, widthPx) => {
    Object.assign(pen, { strokeStyle: color, lineWidth: widthPx * unit }).stroke(path);
  };
  if ($("mark").checked) {
    const mark = new Path2D();
    mark.arc(...SET.fixation, 3 * unit, 0, TURN);
    stroke(mark, "white", 5);
    stroke(mark, "#e02020", 3);
  }
  const w = stimulus.windows;
  if (!w || !$("windows").checked) return;
  pen.beginPath();
  pen.rect(0, 0, SET.width, SET.height);
  pen.clip();
  if (grid.w !== w || grid.unit !== unit) grid = { w, unit, path: lattice(w, 6 * unit) };
  stroke(grid.path, "#2ad4ffa0", 1);
  const [ring, wedge] = pointer ? windowAt(w, ...pointer) : [-1];
  if (ring >= 0) stroke(outline(w, ring, wedge), "#ffd21f", 2.5);
}

function imagePoint(event) {
  const canvas = event.currentTarget;
  return [
    view.x + (event.offsetX * devicePixelRatio - canvas.width / 2) / view.zoom,
    view.y + (event.offsetY * devicePixelRatio - canvas.height / 2) / view.zoom,
  ];
}

function zoomAbout([x, y], wanted) {
  const zoom = Math.max(0.02, Math.min(64, wanted));
  const share = view.zoom / zoom;
  Object.assign(view, { x: x + (view.x - x) * share, y: y + (view.y - y) * share, zoom, fitted: false });
  draw();
}

for (const canvas of document.querySelectorAll("canvas")) {
  canvas.onwheel = (event) => {
    event.preventDefault();
    zoomAbout(imagePoint(event), view.zoom * 2 ** (-event.deltaY / 400));
  };
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointer = imagePoint(event);
  };
  canvas.onpointermove = (event) => {
    const [x, y] = imagePoint(event);
    if (event.buttons && pointer)
      Object.assign(view, { x: view.x + pointer[0] - x, y: view.y + pointer[1] - y, fitted: false });
    else pointer = [x, y];
    $("position").textContent = `${toField(...pointer)[0].toFixed(1)}° from fixation`;
    if (event.buttons || $("windows").checked) draw();
  };
}
for (const mode of ["side", "flicker"])
  $(mode).onclick = () => {
    flickering = mode === "flicker";
    arrange();
  };
// Browsers download only from a server. A file that is on this computer already, they open.
const verb = location.protocol === "file:" ? "Open" : "Download";
$("save").textContent = `${verb} PNG`;
$("save-target").textContent = `${verb} ${TARGET}`;
$("pace").onchange = arrange;
$("windows").onchange = $("mark").onchange = window.onresize = draw;
$("actual").onclick = () => zoomAbout([view.x, view.y], 1);
$("fit").onclick = () => {
  view.fitted = true;
  draw();
};
