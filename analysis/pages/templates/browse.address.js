// The address holds the whole view after its "#", so that it can be reloaded, gone back to or sent.
const FIELDS = ["search", ...FILTERS, "sort", "pace"];
const BOXES = ["flawed", "windows", "mark"];

/** A menu's first choice, or an empty search. */
const usualValue = (field) => field.options?.[0].value ?? "";

function address() {
  const parts = new URLSearchParams();
  if (current) parts.set("id", current.id);
  for (const name of FIELDS) {
    if ($(name).value !== usualValue($(name))) parts.set(name, $(name).value);
  }
  for (const name of BOXES) {
    if ($(name).checked !== $(name).defaultChecked) parts.set(name, $(name).checked);
  }
  if (flickering) parts.set("flicker", true);
  if (!view.fitted) {
    parts.set("x", view.x.toFixed(2));
    parts.set("y", view.y.toFixed(2));
    parts.set("zoom", view.zoom.toPrecision(5));
  }
  return `#${parts}`;
}

/** Add the view to the history. A run of one `gesture`, such as typing, is one step for Back. */
function record(gesture = null) {
  if (address() === (location.hash || "#")) return;
  if (gesture && history.state === gesture) history.replaceState(gesture, "", address());
  else history.pushState(gesture, "", address());
}

/** Show the view that the address names. A choice that this set does not offer is passed over. */
function restore() {
  const parts = new URLSearchParams(location.hash.slice(1));
  for (const name of FIELDS) {
    $(name).value = parts.get(name) ?? usualValue($(name));
    if ($(name).selectedIndex === -1) $(name).selectedIndex = 0;
  }
  for (const name of BOXES) {
    $(name).checked = parts.has(name) ? parts.get(name) === "true" : $(name).defaultChecked;
  }
  flickering = parts.get("flicker") === "true";
  const [x, y, zoom] = ["x", "y", "zoom"].map((name) => parseFloat(parts.get(name)));
  view.fitted = ![x, y, zoom].every(Number.isFinite);
  if (!view.fitted) Object.assign(view, { x, y, zoom: allowedZoom(zoom) });
  filter();
  const id = parts.get("id");
  if (id === null) {
    choose(firstToShow());
    history.replaceState(null, "", address());
  } else {
    const named = SET.stimuli.find((stimulus) => stimulus.id === id) ?? null;
    choose(named, `This set has no stimulus “${id}”. Choose one from the list.`);
  }
}
