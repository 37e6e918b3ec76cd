// The two panes. They share one view, so zooming or panning either moves both.
const LEAST_ZOOM = 0.02;
const MOST_ZOOM = 64;
const FITTED_SHARE = 0.97;
/** From this zoom on, pixels are drawn as squares. */
const CRISP_ZOOM = 4;
const CLOSEST_LINES_PX = 6;
const FLICKER_CYCLE = ["stimulus", "gap", "target", "gap"];

const printing = matchMedia("print");
/** The image's point at the middle of a pane, and the screen pixels for one of the image's. */
const view = { x: SET.width / 2, y: SET.height / 2, zoom: 1, fitted: true };
/** By stimulus, of the two on show: a bitmap, or the words to put in its place. */
const pictures = new Map();
let current = null;
let flickering = false;
let phase = 0;
let flickerTimer = null;
let pointer = null;
let grid = {};

async function load(stimulus) {
  if (!stimulus || pictures.has(stimulus)) return;
  const loading = { words: "Loading…" };
  pictures.set(stimulus, loading);
  const image = element("img", { src: encodeURI(stimulus.file) });
  let loaded;
  try {
    await image.decode();
    // A bitmap stays decoded, so that flicker keeps its pace with large pictures.
    loaded = { bitmap: await createImageBitmap(image) };
  } catch {
    loaded = { words: "The picture is missing. Run browse again." };
  }
  const stillWanted = pictures.get(stimulus) === loading;
  if (stillWanted) {
    pictures.set(stimulus, loaded);
    arrange();
  } else {
    loaded.bitmap?.close();
  }
}

/** Show a stimulus and its target. For null, say `whyNone` in their place. */
async function show(stimulus, whyNone = "") {
  current = stimulus;
  const wanted = [stimulus, targetOf(stimulus)];
  for (const [owner, picture] of pictures) {
    if (wanted.includes(owner)) continue;
    picture.bitmap?.close();
    pictures.delete(owner);
  }
  const loading = wanted.map(load);
  $("nothing").textContent = whyNone;
  describe(stimulus);
  arrange();
  await Promise.all(loading);
}

/** Show no pane, one or two, and start or stop the flicker. */
function arrange() {
  const paired = targetOf(current) !== null;
  const alternating = paired && flickering && !printing.matches;
  $("side").ariaPressed = !flickering;
  $("flicker").ariaPressed = flickering;
  $("side").disabled = $("flicker").disabled = !paired;
  $("windows").disabled = !current?.windows;
  $("pace").hidden = !alternating;
  $("target").hidden = alternating || !paired;
  $("shown").hidden = !current;
  $("nothing").hidden = Boolean(current);
  const ready = current && [...pictures.values()].every((picture) => picture.bitmap);
  if (ready) $("stage").dataset.showing = current.id;
  else delete $("stage").dataset.showing;
  clearTimeout(flickerTimer);
  phase = 0;
  if (alternating) flicker();
  else draw();
}

function flicker() {
  draw();
  const [onMs, gapMs] = $("pace").value.split(",").map(Number);
  const next = () => {
    phase = (phase + (gapMs ? 1 : 2)) % FLICKER_CYCLE.length;
    flicker();
  };
  flickerTimer = setTimeout(next, FLICKER_CYCLE[phase] === "gap" ? gapMs : onMs);
}

function draw() {
  if (!current) return;
  const width = Math.round($("shown").clientWidth * devicePixelRatio);
  const height = Math.round($("shown").clientHeight * devicePixelRatio);
  if (view.fitted) {
    view.x = SET.width / 2;
    view.y = SET.height / 2;
    view.zoom = FITTED_SHARE * Math.min(width / SET.width, height / SET.height);
  }
  $("zoom").textContent = `${Math.round(100 * view.zoom)}%`;
  const contents = {
    stimulus: { words: variant(current), ...pictures.get(current) },
    target: { words: TARGET, ...pictures.get(targetOf(current)) },
    gap: { words: "" },
  };
  if (!$("target").hidden) paint($("target"), contents.target, width, height);
  paint($("shown"), contents[FLICKER_CYCLE[phase]], width, height);
}

function paint(pane, { bitmap, words }, width, height) {
  pane.querySelector("figcaption").textContent = words;
  const pen = Object.assign(pane.querySelector("canvas"), { width, height }).getContext("2d");
  const mean = Math.min(1, (targetOf(current) ?? current).mean);
  pen.fillStyle = `color(srgb-linear ${mean} ${mean} ${mean})`;
  pen.fillRect(0, 0, width, height);
  const left = Math.round(width / 2 - view.x * view.zoom);
  const top = Math.round(height / 2 - view.y * view.zoom);
  pen.setTransform(view.zoom, 0, 0, view.zoom, left, top);
  pen.imageSmoothingEnabled = view.zoom < CRISP_ZOOM && !Number.isInteger(view.zoom);
  pen.imageSmoothingQuality = "high";
  if (bitmap) pen.drawImage(bitmap, 0, 0);
  if ($("mark").checked) paintMark(pen);
  if ($("windows").checked && current.windows) paintWindows(pen, current.windows);
}

/** A length on the page, in the image's pixels. */
const inImage = (lengthPx) => (lengthPx * devicePixelRatio) / view.zoom;

function stroke(pen, path, color, widthPx) {
  pen.strokeStyle = color;
  pen.lineWidth = inImage(widthPx);
  pen.stroke(path);
}

function paintMark(pen) {
  const mark = new Path2D();
  mark.arc(...SET.fixation, inImage(3), 0, TURN);
  stroke(pen, mark, "white", 5);
  stroke(pen, mark, "#e02020", 3);
}

function paintWindows(pen, windows) {
  pen.beginPath();
  pen.rect(0, 0, SET.width, SET.height);
  pen.clip();
  const closest = inImage(CLOSEST_LINES_PX);
  if (grid.windows !== windows || grid.closest !== closest) {
    grid = { windows, closest, path: lattice(windows, closest) };
  }
  stroke(pen, grid.path, "#2ad4ffa0", 1);
  if (!pointer) return;
  const [ring, wedge] = windowAt(windows, ...pointer);
  if (ring >= 0) stroke(pen, outline(windows, ring, wedge), "#ffd21f", 2.5);
}

/** The image's point under the mouse. */
function imagePoint(event) {
  const canvas = event.currentTarget;
  return [
    view.x + inImage(event.offsetX - canvas.clientWidth / 2),
    view.y + inImage(event.offsetY - canvas.clientHeight / 2),
  ];
}

function lookAt(x, y, zoom) {
  Object.assign(view, { x, y, zoom, fitted: false });
  draw();
}

const allowedZoom = (zoom) => Math.max(LEAST_ZOOM, Math.min(MOST_ZOOM, zoom));

/** Zoom, and keep this point of the image where it is. */
function zoomAbout([x, y], wanted) {
  const zoom = allowedZoom(wanted);
  const share = view.zoom / zoom;
  lookAt(x + (view.x - x) * share, y + (view.y - y) * share, zoom);
}
