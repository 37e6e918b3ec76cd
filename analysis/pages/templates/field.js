// Between image pixels and the visual field, by interpolating the rays that Python tabulated.
const TURN = 2 * Math.PI;
const { reach, angles, eccentricities } = SET.field;
const RAYS = angles.length - 1;
const STEPS = eccentricities[0].length - 1;

/** The value at a fractional index, where `at` gives those at 0 to `last`. */
function between(at, last, index) {
  const k = Math.max(0, Math.min(last - 1, Math.floor(index)));
  return at(k) + (index - k) * (at(k + 1) - at(k));
}

/** The inverse of `between`, for rising values. */
function indexOf(at, last, value) {
  let low = 0;
  let high = last;
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (at(middle) <= value) low = middle;
    else high = middle;
  }
  return low + (value - at(low)) / (at(low + 1) - at(low));
}

/** The eccentricity at each step along a ray. */
const along = (ray) => (step) => between((k) => eccentricities[k][step], RAYS, ray);

/** [eccentricity in degrees, angle in radians] of a point in the image. */
function toField(x, y) {
  const dx = x - SET.fixation[0];
  const dy = y - SET.fixation[1];
  const ray = (Math.atan2(dy, dx) / TURN + 0.5) * RAYS;
  const eccentricity = between(along(ray), STEPS, (Math.hypot(dx, dy) / reach) * STEPS);
  return [eccentricity, between((k) => angles[k], RAYS, ray)];
}

function toImage(eccentricity, angle) {
  const wrapped = angle - TURN * Math.floor((angle - angles[0]) / TURN);
  const ray = indexOf((k) => angles[k], RAYS, wrapped);
  const radius = (indexOf(along(ray), STEPS, eccentricity) / STEPS) * reach;
  const direction = (ray / RAYS - 0.5) * TURN;
  const [x, y] = SET.fixation;
  return [x + radius * Math.cos(direction), y + radius * Math.sin(direction)];
}

/** The point at these coordinates, in which window (m, n) is centered on (m, n). */
function windowPoint(windows, ring, wedge) {
  const angle = ((wedge - 0.25) / windows.wedges) * TURN - Math.PI;
  return toImage(windows.fovea * Math.exp(ring * windows.ring), angle);
}

const ringAt = (windows, eccentricity) => Math.log(eccentricity / windows.fovea) / windows.ring;

function windowAt(windows, x, y) {
  const [eccentricity, angle] = toField(x, y);
  const wedge = ((angle + Math.PI) / TURN) * windows.wedges + 0.25;
  return [Math.round(ringAt(windows, eccentricity)), Math.round(wedge)];
}

/** Add a curve to a path, in so many pieces. `point` gives its points from 0 to 1. */
function trace(path, pieces, point) {
  path.moveTo(...point(0));
  for (let k = 1; k <= pieces; k++) path.lineTo(...point(k / pieces));
  return path;
}

/** The lines midway between windows' centers, from where they are `leastPx` apart. */
function lattice(windows, leastPx) {
  const path = new Path2D();
  const circle = (ring) => trace(path, 180, (t) => windowPoint(windows, ring, t * windows.wedges));
  const clearDeg = (leastPx * windows.wedges) / TURN / SET.pixelsPerDegree;
  const first = Math.max(0, Math.ceil(ringAt(windows, clearDeg)) + 0.5);
  const last = ringAt(windows, Math.max(...eccentricities.map((ray) => ray[STEPS])));
  circle(0);
  if (first >= last) return path;
  for (let ring = Math.max(first, 0.5); ring < last; ring++) circle(ring);
  for (let wedge = 0.5; wedge < windows.wedges; wedge++) {
    path.moveTo(...windowPoint(windows, first, wedge));
    path.lineTo(...windowPoint(windows, last, wedge));
  }
  return path;
}

/** One window's outline at half maximum: an oval if Gaussian, and a box if cosine. */
function outline(windows, ring, wedge) {
  return trace(new Path2D(), 64, (t) => {
    const outward = Math.cos(t * TURN);
    const around = Math.sin(t * TURN);
    let size = windows.width / 2;
    if (windows.shape === "cosine") size /= Math.max(Math.abs(outward), Math.abs(around));
    return windowPoint(windows, ring + size * outward, wedge + size * around);
  });
}
