// What is said about a stimulus: its name, its flaws and its numbers.
const TARGET = SET.level ? "reference" : "target";
const ORIGINAL = SET.level ? "reference" : "original";
/** A metamer's other settings are the same throughout its set, or are in its model's name. */
const METAMER_SETTINGS = ["window", "aspect", "overlap", "scales", "start"];

const targetOf = (stimulus) => SET.stimuli[stimulus?.target] ?? null;
const TARGETS = new Set(SET.stimuli.map(targetOf));
const percent = (value) => `${(100 * value).toPrecision(2)}%`;
const spoken = (name) => name.replaceAll("_", " ");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const badges = (stimulus) =>
  stimulus.flaws.map((flaw) => element("span", { className: "flaw" }, flaw));

/** What sets a stimulus apart from the others of its source. */
function variant(stimulus) {
  const parts = [];
  if (stimulus.model) parts.push(stimulus.model);
  else if (TARGETS.has(stimulus)) parts.push(ORIGINAL);
  if (stimulus.scaling !== null) parts.push(`scaling ${stimulus.scaling}`);
  if (stimulus.level !== null) parts.push(`${SET.level ?? "level"} ${stimulus.level}`);
  if (stimulus.seed !== null) parts.push(`seed ${stimulus.seed}`);
  return parts.join(", ");
}

function qualityFacts(quality) {
  const facts = [
    ["band error", percent(quality.band_error)],
    ["log error", percent(quality.log_error)],
  ];
  for (const [group, error] of Object.entries(quality.group_errors ?? {})) {
    facts.push([`${spoken(group)} error`, percent(error)]);
  }
  if (quality.likeness.length) {
    const [eccentricity, likeness] = quality.likeness.at(-1);
    facts.push([`likeness at ${eccentricity.toFixed(1)}°`, likeness.toFixed(2)]);
  }
  const octaves = Object.entries(quality.outer_likeness ?? {});
  if (octaves.length) {
    const periods = octaves.map(([period]) => period).join(", ");
    const values = octaves.map(([, likeness]) => likeness.toFixed(2)).join(", ");
    facts.push([`outer likeness at ${periods} px`, values]);
  }
  if (quality.synthesis) facts.push(["synthesis", quality.synthesis]);
  facts.push(["statistics per pixel", quality.statistics_per_pixel.toPrecision(2)]);
  facts.push(["evaluations", quality.evaluations]);
  return facts;
}

/** [name, value] pairs. */
function factsOf(stimulus) {
  const facts = stimulus.quality ? qualityFacts(stimulus.quality) : [];
  facts.push(["mean luminance", stimulus.mean.toFixed(3)]);
  const isMetamer = stimulus.quality && !SET.level;
  for (const [name, value] of Object.entries(stimulus.settings)) {
    if (isMetamer && !METAMER_SETTINGS.includes(name)) continue;
    facts.push([spoken(name), typeof value === "object" ? JSON.stringify(value) : value]);
  }
  facts.push(["id", stimulus.id]);
  return facts;
}

function offerPicture(link, name, stimulus) {
  link.hidden = !stimulus;
  if (!stimulus) return;
  // Browsers download only from a server. A file that is on this computer already, they open.
  link.textContent = `${location.protocol === "file:" ? "Open" : "Download"} ${name}`;
  link.href = encodeURI(stimulus.file);
  link.download = stimulus.name;
}

/** Fill the footer, or empty it for null. */
function describe(stimulus) {
  const name = stimulus ? [stimulus.source, variant(stimulus)].filter(Boolean).join(": ") : "";
  const entry = ([term, value]) =>
    element("div", {}, element("dt", {}, term), element("dd", {}, value));
  $("name").textContent = name;
  $("flaws").replaceChildren(...(stimulus ? badges(stimulus) : []));
  $("facts").replaceChildren(...(stimulus ? factsOf(stimulus).map(entry) : []));
  offerPicture($("save"), "PNG", stimulus);
  offerPicture($("save-target"), TARGET, targetOf(stimulus));
}
