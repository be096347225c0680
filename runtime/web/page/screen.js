// A shared screen. The next picture is taken only as the host takes the last, so none queue on a slow link.

import { bytesOf } from "./link.js";

const FRAME_MS = 100;
const UNDER_WAY = 2;
const LIMITS = { width: { max: 1920 }, height: { max: 1200 }, frameRate: { max: 1000 / FRAME_MS } };

export class SharedScreen {
  /** @type {MediaStreamTrack | null} */ #track = null;
  /** @type {VideoEncoder | null} */ #encoder = null;
  #video = Object.assign(document.createElement("video"), { muted: true });
  #size = "";
  #underWay = 0;
  #takenMs = 0;
  #link;

  /** @param {import("./link.js").Link} link */
  constructor(link) {
    this.#link = link;
  }

  async start() {
    const stream = await navigator.mediaDevices.getDisplayMedia({ video: LIMITS });
    this.stop();
    [this.#track] = stream.getVideoTracks();
    this.#track.onended = () => this.stop();
    this.#video.srcObject = stream;
    await this.#video.play();
    const output = (/** @type {EncodedVideoChunk} */ chunk) => this.#link.upload("D", bytesOf(chunk));
    this.#encoder = new VideoEncoder({ output, error: () => this.stop() });
    [this.#size, this.#underWay] = ["", 0];
    this.#link.order("Switch", { name: "sharing", on: true });
  }

  stop() {
    if (!this.#track) return;
    this.#track.stop();
    if (this.#encoder?.state !== "closed") this.#encoder?.close();
    this.#track = this.#encoder = null;
    this.#link.order("Switch", { name: "sharing", on: false });
  }

  taken() {
    this.#underWay = Math.max(this.#underWay - 1, 0);
  }

  /** Call it often. */
  poll() {
    const nowMs = performance.now();
    const { videoWidth: width, videoHeight: height } = this.#video;
    // An encoder may drop a picture, which the host then never takes.
    const patienceMs = this.#underWay < UNDER_WAY ? FRAME_MS : 30 * FRAME_MS;
    if (!(this.#encoder && width) || nowMs < this.#takenMs + patienceMs) return;
    if (this.#size !== `${width}x${height}`) {
      this.#size = `${width}x${height}`;
      const rate = { bitrate: 1e6, framerate: 1000 / FRAME_MS };
      this.#encoder.configure({ codec: "vp8", width, height, ...rate, latencyMode: "realtime", contentHint: "text" });
    }
    const frame = new VideoFrame(this.#video, { timestamp: 1000 * nowMs });
    this.#encoder.encode(frame);
    frame.close();
    this.#takenMs = nowMs;
    this.#underWay = Math.min(this.#underWay + 1, UNDER_WAY);
  }
}
