// From waypoints to a camera path. Points are [x, y, z] in the photo's axes, in metres.

const POINTS_A_LEG = 16;
const TURNING_METRES = 1;
const distance = (from, to) => Math.hypot(...from.map((part, axis) => part - to[axis]));

/** A Catmull-Rom curve from the photo through each waypoint. */
export function curveThrough(waypoints) {
  const knots = [[0, 0, 0], ...waypoints], curve = [knots[0]];
  for (let leg = 0; leg < waypoints.length; leg++) {
    const [a, b, c, d] = [knots[leg - 1] ?? knots[leg], knots[leg], knots[leg + 1], knots[leg + 2] ?? knots[leg + 1]];
    for (let point = 1; point <= POINTS_A_LEG; point++) {
      const t = point / POINTS_A_LEG;
      curve.push(b.map((_, i) =>
        b[i] + (t / 2) * (c[i] - a[i] + t * (2 * a[i] - 5 * b[i] + 4 * c[i] - d[i] + t * (3 * (b[i] - c[i]) + d[i] - a[i])))));
    }
  }
  return curve;
}

export const lengthOf = (curve) => curve.slice(1).reduce((sum, point, index) => sum + distance(point, curve[index]), 0);

/** The first pose is the photo's, so a camera that faces along the path eases round from there. */
export function toTum(curve, facesAlong) {
  let yaw = 0;
  return curve.map((point, index) => {
    if (facesAlong && index) {
      const [x, y] = point.map((part, axis) => part - curve[index - 1][axis]), off = Math.atan2(y, x) - yaw;
      yaw += Math.atan2(Math.sin(off), Math.cos(off)) * Math.min(1, (3 * Math.hypot(x, y)) / TURNING_METRES);
    }
    return [index, ...point, 0, 0, Math.sin(yaw / 2), Math.cos(yaw / 2)].map((value) => value.toFixed(6)).join(" ");
  }).join("\n");
}

export function fromTum(text) {
  return text.trim().split("\n").map((line) => {
    const [time, x, y, z, qx, qy, qz, qw] = line.split(" ").map(Number);
    return { time, position: [x, y, z], yaw: Math.atan2(2 * (qw * qz + qx * qy), 1 - 2 * (qy * qy + qz * qz)) };
  });
}
