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
  for (let high = last; high - low > 1; ) {
    const middle = (low + high) >> 1;
    if (at(middle) <= value) low = middle;
    else high = middle;
  }
  return low + (value - at(low)) / (at(low + 1) - at(low));
}

const along = (ray) => (step) => between((k) => eccentricities[k][step], RAYS, ray);

/** [eccentricity in degrees, angle in radians] of a point in the image. */
function toField(x, y) {
  const [dx, dy] = [x - SET.fixation[0], y - SET.fixation[1]];
  const ray = (Math.atan2(dy, dx) / TURN + 0.5) * RAYS;
  const eccentricity = between(along(ray), STEPS, (Math.hypot(dx, dy) / reach) * STEPS);
  return [eccentricity, between((k) => angles[k], RAYS, ray)];
}

function toImage(eccentricity, angle) {
  const wrapped = angle - TURN * Math.floor((angle - angles[0]) / TURN);
  const ray = indexOf((k) => angles[k], RAYS, wrapped);
  const radius = (indexOf(along(ray), STEPS, eccentricity) / STEPS) * reach;
  const direction = (ray / RAYS - 0.5) * TURN;
  return [SET.fixation[0] + radius * Math.cos(direction), SET.fixation[1] + radius * Math.sin(direction)];
}

/** The point at these coordinates, in which window (m, n) is centered on (m, n). */
const windowPoint = (w, ring, wedge) =>
  toImage(w.fovea * Math.exp(ring * w.ring), ((wedge - 0.25) / w.wedges) * TURN - Math.PI);

function windowAt(w, x, y) {
  const [eccentricity, angle] = toField(x, y);
  const ring = Math.log(eccentricity / w.fovea) / w.ring;
  return [Math.round(ring), Math.round(((angle + Math.PI) / TURN) * w.wedges + 0.25)];
}

function trace(path, count, point) {
  for (let k = 0; k <= count; k++) path[k ? "lineTo" : "moveTo"](...point(k / count));
  return path;
}

/** The lines midway between windows' centers, from where they are `leastPx` apart. */
function lattice(w, leastPx) {
  const path = new Path2D();
  const last = Math.log(Math.max(...eccentricities.map((ray) => ray[STEPS])) / w.fovea) / w.ring;
  const clear = (leastPx * w.wedges) / TURN / SET.pixelsPerDegree;
  const first = Math.max(0, Math.ceil(Math.log(clear / w.fovea) / w.ring) + 0.5);
  const ring = (index) => trace(path, 180, (t) => windowPoint(w, index, t * w.wedges));
  ring(0);
  for (let index = first || 0.5; index < last; index++) ring(index);
  for (let wedge = 0.5; wedge < w.wedges && first < last; wedge++)
    trace(path, 1, (t) => windowPoint(w, t ? last : first, wedge));
  return path;
}

/** One window's outline at half maximum: an oval if Gaussian, and a box if cosine. */
function outline(w, ring, wedge) {
  return trace(new Path2D(), 64, (t) => {
    const [u, v] = [Math.cos(t * TURN), Math.sin(t * TURN)];
    const size = w.width > 1 ? w.width / 2 : 0.5 / Math.max(Math.abs(u), Math.abs(v));
    return windowPoint(w, ring + size * u, wedge + size * v);
  });
}
