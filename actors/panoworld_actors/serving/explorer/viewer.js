// Draws a panorama as seen from its centre. Looking around never reaches the server.

import { clamp } from "./page.js";

const VERTEX = `#version 300 es
out vec2 screen;
void main() {
  screen = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 4. - 1.;
  gl_Position = vec4(screen, 0, 1);
}`;

const FRAGMENT = `#version 300 es
precision highp float;
uniform sampler2D panorama;
uniform vec2 look, reach;
uniform bool whole;
in vec2 screen;
out vec4 colour;
const float PI = 3.14159265;

// Catmull-Rom in nine taps, since a model's frames are magnified many times.
vec3 cubic(vec2 place) {
  vec2 size = vec2(textureSize(panorama, 0)), centre = floor(place * size - .5) + .5, t = place * size - centre;
  vec2 before = t * (t * (1. - .5 * t) - .5), after = t * t * (.5 * t - .5), middle = 1. - before - after;
  vec2 weights[3] = vec2[](before, middle, after);
  vec2 taps[3] = vec2[](centre - 1., centre + t * (.5 + t * (2. - 1.5 * t)) / middle, centre + 2.);
  vec3 sum = vec3(0);
  for (int x = 0; x < 3; x++) for (int y = 0; y < 3; y++)
    sum += textureLod(panorama, vec2(taps[x].x, taps[y].y) / size, 0.).rgb * weights[x].x * weights[y].y;
  return sum;
}

void main() {
  vec2 offset = screen * reach;
  // x forward, y left, z up
  vec3 ray = vec3(cos(look.y) - offset.y * sin(look.y), -offset.x, sin(look.y) + offset.y * cos(look.y));
  vec2 angles = whole ? vec2(-offset.x, offset.y) : vec2(atan(ray.y, ray.x), atan(ray.z, length(ray.xy)));
  bool outside = abs(angles.x) > PI || abs(angles.y) > PI / 2.;
  colour = vec4(outside ? vec3(.043, .059, .078) : cubic(.5 - (angles + vec2(look.x, 0)) / vec2(2. * PI, PI)), 1);
}`;

export class Viewer {
  /** Radians: left of the photo's heading, above the horizon, and across the longer side of the view. */
  yaw = 0;
  pitch = 0;
  field = 1.8;
  whole = false;
  #canvas; #gl; #program; #drawn;

  constructor(canvas) {
    const gl = canvas.getContext("webgl2", { antialias: false, alpha: false });
    if (!gl) throw new Error("This browser has no WebGL 2, which the explorer needs.");
    const program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    gl.useProgram(program);
    gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
    [this.#canvas, this.#gl, this.#program] = [canvas, gl, program];

    canvas.onpointerdown = (down) => {
      canvas.setPointerCapture(down.pointerId);
      let last = down;
      canvas.onpointermove = (move) => {
        const perPixel = (2 * this.#reach()[0]) / canvas.clientWidth / (this.whole ? 1 : 1.2);
        this.turn((move.clientX - last.clientX) * perPixel, (move.clientY - last.clientY) * perPixel);
        last = move;
      };
    };
    canvas.onlostpointercapture = () => (canvas.onpointermove = null);
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.field = clamp(this.field + event.deltaY / 1000, 0.6, 2.4);
    };
  }

  turn(left, up = 0) {
    this.yaw += left;
    if (!this.whole) this.pitch = clamp(this.pitch + up, -Math.PI / 2, Math.PI / 2);
  }

  faceForward() {
    this.yaw = this.pitch = 0;
  }

  show(picture) {
    const gl = this.#gl;
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, picture);
    this.#drawn = null;
  }

  /** Costs nothing when nothing has changed. */
  draw() {
    const gl = this.#gl, canvas = this.#canvas, uniform = (name) => gl.getUniformLocation(this.#program, name);
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    const state = [width, height, this.yaw, this.pitch, this.field, this.whole].join();
    if (state === this.#drawn) return;
    this.#drawn = state;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.uniform2f(uniform("look"), this.yaw, this.pitch);
    gl.uniform2fv(uniform("reach"), this.#reach());
    gl.uniform1i(uniform("whole"), this.whole);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }

  /** From the centre to the right and top edges: tangents, or angles when the whole sphere is shown. */
  #reach() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const scale = this.whole ? Math.PI / Math.min(width, 2 * height) : Math.tan(this.field / 2) / Math.max(width, height);
    return [width * scale, height * scale];
  }
}
