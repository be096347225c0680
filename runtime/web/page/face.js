// The camera. Its pictures go to the tracker, and only the face's landmarks, coded, go to the host.

import { fields } from "./link.js";

const COUNT = 478;
const MENDED = 3;
const WHOLE_STEP_PX = 1 / 8;
const FRAME_MS = 1000 / 30;
const RETRY_MS = [500, 2000, 8000];

/** @typedef {{timeMs: number, width: number, height: number, points?: Float32Array}} Tracked */

/** The encoder for ../landmarks.py, which describes the coding. */
export class LandmarkEncoder {
  #held = new Float64Array(3 * COUNT);
  #modes;

  /** @param {Float32Array} modes */
  constructor(modes) {
    this.#modes = Array.from({ length: modes.length / COUNT }, (_, n) => modes.subarray(n * COUNT, (n + 1) * COUNT));
  }

  /** @param {Float32Array} points */
  whole(points) {
    const steps = Int16Array.from(points, (value) => Math.round(value / WHOLE_STEP_PX));
    this.#held = Float64Array.from(steps, (step) => step * WHOLE_STEP_PX);
    return new Uint8Array(steps.buffer);
  }

  /** @param {Float32Array} points */
  update(points) {
    const held = this.#held;
    /** @type {number[]} */ const bytes = [];
    const coded = (/** @type {number} */ px) => {
      const byte = Math.max(-127, Math.min(Math.round(16 * Math.asinh(2 * px)), 127));
      bytes.push(byte);
      return Math.sinh(byte / 16) / 2;
    };
    for (const mode of this.#modes) {
      for (const axis of [0, 1, 2]) {
        const step = coded(
          mode.reduce((sum, share, n) => sum + share * (points[3 * n + axis] - held[3 * n + axis]), 0),
        );
        for (let n = 0; n < COUNT; n++) held[3 * n + axis] += mode[n] * step;
      }
    }
    const misses = Array.from({ length: COUNT }, (_, n) =>
      Math.hypot(points[3 * n] - held[3 * n], points[3 * n + 1] - held[3 * n + 1]),
    );
    const worst = [...misses.keys()].sort((a, b) => misses[b] - misses[a]).slice(0, MENDED);
    for (const n of worst) bytes.push(...fields([2, n]));
    for (const at of worst.flatMap((n) => [3 * n, 3 * n + 1, 3 * n + 2])) held[at] += coded(points[at] - held[at]);
    return Uint8Array.from(bytes);
  }
}

export class Camera {
  /** @type {"loading" | "failed" | "face" | "no face"} */ status = "loading";
  /** @type {(tracked: Tracked) => void} */ onTracked = () => {};
  /** @type {MediaStreamTrack | undefined} */ track;
  sending = false;
  /** @type {Worker | null} */ #worker = null;
  /** @type {LandmarkEncoder | null} */ #encoder = null;
  #failures = 0;
  #busy = true;
  #offeredMs = 0;
  #dueMs = 0;
  #sentSize = ""; // of the camera, in the last whole face that the host got
  #link;
  #video;

  /** @param {import("./link.js").Link} link @param {HTMLVideoElement} video */
  constructor(link, video) {
    this.#link = link;
    this.#video = video;
    /** @type {VideoFrameRequestCallback} */
    const onFrame = (nowMs, { captureTime }) => {
      video.requestVideoFrameCallback(onFrame);
      this.#offer(captureTime ?? nowMs);
    };
    video.requestVideoFrameCallback(onFrame);
  }

  /** @param {MediaStreamTrack} [track] */
  use(track) {
    this.track?.stop();
    this.track = track;
    this.#video.srcObject = track ? new MediaStream([track]) : null;
    this.#load();
  }

  /** The host has forgotten the face so far. */
  restart() {
    [this.#sentSize, this.#failures] = ["", 0];
    this.#load();
  }

  /** Call it often. A hidden tab is not told of new frames. */
  poll() {
    if (document.hidden && this.track) this.#offer(performance.now());
  }

  /** A download can be cut off, and a sleeping phone loses its graphics, so a tracker that fails is started again. */
  #load() {
    if (this.#worker || !this.track) return;
    [this.#worker, this.status] = [new Worker("tracker.js", { type: "module" }), "loading"];
    this.#worker.onmessage = ({ data }) => {
      if (data.modes) this.#encoder ??= new LandmarkEncoder(data.modes);
      this.#take(data);
    };
    this.#worker.onerror = () => {
      this.#worker?.terminate();
      [this.#worker, this.#busy] = [null, true];
      if (this.#failures < RETRY_MS.length) setTimeout(() => this.#load(), RETRY_MS[this.#failures++]);
      else this.status = "failed";
    };
  }

  /** @param {number} timeMs */
  async #offer(timeMs) {
    if (this.#busy || timeMs < this.#dueMs || timeMs <= this.#offeredMs + 1) return;
    this.#busy = true;
    this.#offeredMs = timeMs;
    this.#dueMs = Math.max(this.#dueMs + FRAME_MS, timeMs + FRAME_MS / 2);
    try {
      const picture = await createImageBitmap(this.#video);
      this.#worker?.postMessage({ picture, timeMs }, [picture]);
    } catch {
      this.#busy = false; // the camera is starting or stopping
    }
  }

  /** @param {Tracked} tracked */
  #take(tracked) {
    const { timeMs, width, height, points } = tracked;
    this.#busy = false;
    this.status = points ? "face" : "no face";
    this.onTracked(tracked);
    if (!(points && this.#encoder && this.sending && this.track && this.#link.clear)) return;
    if (this.#sentSize === `${width}x${height}`)
      return this.#link.send("f", fields([4, timeMs]), this.#encoder.update(points));
    this.#sentSize = `${width}x${height}`;
    this.#link.send("F", fields([4, timeMs], [2, width], [2, height]), this.#encoder.whole(points));
  }
}
