// Plays the room's picture and sound. Both carry stamps of the host's clock, which keeps the lips in time.

const CODECS = { h264: "avc1.42e028", vp8: "vp8" };
const COLOURS = /** @type {VideoColorSpaceInit} */ ({
  primaries: "bt709",
  transfer: "iec61966-2-1",
  matrix: "smpte170m",
  fullRange: false,
});
const RATE = 48000;
const OPUS = { codec: "opus", sampleRate: RATE, numberOfChannels: 2 };
const GUARD_S = 0.01; // sound must be scheduled at least this far ahead
const SLACK_S = 0.035; // it may run this far behind its aim before a block is dropped
const LEAD_MS = 40; // the picture waits for the sound only until it is this far ahead, which nobody notices
const LONGEST_WAIT_MS = 400;

/** @typedef {keyof typeof CODECS} Codec */

/** The first of our codecs that this browser decodes. It throws in one that lacks WebCodecs. */
export async function videoCodec() {
  await AudioDecoder.isConfigSupported(OPUS);
  for (const [name, codec] of Object.entries(CODECS)) {
    if ((await VideoDecoder.isConfigSupported({ codec })).supported) return /** @type {Codec} */ (name);
  }
  throw new Error("It decodes none of our codecs.");
}

/** The time from stamp to arrival that most of the recent messages have kept to. */
class Transit {
  /** @type {number[]} */ #recentMs = [];

  /** @param {number} transitMs @param {number} share */
  usualMs(transitMs, share) {
    this.#recentMs = [...this.#recentMs.slice(-149), transitMs];
    const sorted = this.#recentMs.toSorted((a, b) => a - b);
    return Math.min(sorted[Math.floor(share * sorted.length)], sorted[0] + LONGEST_WAIT_MS);
  }
}

export class Player {
  sound = new AudioContext({ sampleRate: RATE, latencyHint: "interactive" });
  /** @type {VideoDecoder | null} */ #video = null;
  /** @type {AudioDecoder | null} */ #audio = null;
  /** @type {{dueMs: number, chunk: EncodedVideoChunk}[]} */ #pictures = [];
  /** @type {number[]} */ #soundStampsMs = [];
  #pictureTransit = new Transit();
  #soundTransit = new Transit();
  #nextS = 0; // where the sound that is scheduled ends
  #heard = { atMs: -Infinity, afterMs: 0 }; // the last block: when it came, and the time from its stamp to the ear
  #timer = 0;
  #canvas;
  #codec;
  onFailure = () => {}; // asks for a new stream
  /** @type {(stampMs: number) => void} */ onKeptUp = () => {};

  /** @param {HTMLCanvasElement} canvas @param {Codec} codec */
  constructor(canvas, codec) {
    this.#canvas = canvas;
    this.#codec = codec;
  }

  /** Forget the link's timing, since the next host may have another clock. */
  restart() {
    [this.#pictureTransit, this.#soundTransit] = [new Transit(), new Transit()];
    this.#heard.atMs = -Infinity;
    if (this.#video?.state === "configured") this.#video.close(); // until the next key frame
  }

  /** @param {string} kind @param {number} stampMs @param {Uint8Array} data */
  take(kind, stampMs, data) {
    const timestamp = 1000 * stampMs;
    if (kind === "s") return this.#takeSound(new EncodedAudioChunk({ type: "key", timestamp, data }), stampMs);
    const nowMs = performance.now();
    const withSound = nowMs < this.#heard.atMs + 2000 ? this.#heard.afterMs - LEAD_MS : -Infinity;
    const dueMs = stampMs + Math.max(this.#pictureTransit.usualMs(nowMs - stampMs, 0.5), withSound);
    const chunk = new EncodedVideoChunk({ type: kind === "I" ? "key" : "delta", timestamp, data });
    this.#pictures.push({ dueMs: Math.min(dueMs, nowMs + 2 * LONGEST_WAIT_MS), chunk });
    // While the decoder is behind, a picture counts only once it is drawn, so that the host sends fewer.
    if ((this.#video?.decodeQueueSize ?? 0) < 2) this.onKeptUp(stampMs);
    this.#decodeDue();
  }

  // Pictures wait before they are decoded, since a hardware decoder stalls while its frames are held.
  #decodeDue() {
    clearTimeout(this.#timer);
    while (this.#pictures.length && this.#pictures[0].dueMs <= performance.now() + 1) {
      const [{ chunk }] = this.#pictures.splice(0, 1);
      if (chunk.type === "key" && this.#video?.state !== "configured") {
        this.#video = new VideoDecoder({ output: (frame) => this.#draw(frame), error: this.onFailure });
        this.#video.configure({ codec: CODECS[this.#codec], colorSpace: COLOURS, optimizeForLatency: true });
      }
      if (this.#video?.state === "configured") this.#video.decode(chunk);
    }
    const [next] = this.#pictures;
    if (next) this.#timer = setTimeout(() => this.#decodeDue(), next.dueMs - performance.now());
  }

  /** @param {VideoFrame} frame */
  #draw(frame) {
    const canvas = this.#canvas;
    if (canvas.width !== frame.displayWidth || canvas.height !== frame.displayHeight) {
      [canvas.width, canvas.height] = [frame.displayWidth, frame.displayHeight];
    }
    canvas.getContext("2d", { alpha: false })?.drawImage(frame, 0, 0);
    this.onKeptUp(frame.timestamp / 1000);
    frame.close();
  }

  /** @param {EncodedAudioChunk} chunk @param {number} stampMs */
  #takeSound(chunk, stampMs) {
    if (this.sound.state !== "running") return;
    if (this.#audio?.state !== "configured") {
      this.#audio = new AudioDecoder({ output: (block) => this.#play(block), error: () => {} });
      this.#audio.configure(OPUS);
      this.#soundStampsMs = [];
    }
    if (this.#audio.decodeQueueSize > LONGEST_WAIT_MS / 40) return;
    this.#soundStampsMs.push(stampMs); // a decoder counts samples, and would not pass a silence's gap on
    this.#audio.decode(chunk);
  }

  /** @param {AudioData} block */
  #play(block) {
    const { sound } = this;
    const buffer = sound.createBuffer(2, block.numberOfFrames, RATE);
    for (const planeIndex of [0, 1])
      block.copyTo(buffer.getChannelData(planeIndex), { planeIndex, format: "f32-planar" });
    block.close();
    const nowMs = performance.now();
    const transitMs = nowMs - (this.#soundStampsMs.shift() ?? 0);
    const aimS = sound.currentTime + GUARD_S + (this.#soundTransit.usualMs(transitMs, 0.95) - transitMs) / 1000;
    if (this.#nextS < sound.currentTime) this.#nextS = Math.max(aimS, sound.currentTime + GUARD_S);
    if (this.#nextS > aimS + SLACK_S) return;
    const source = new AudioBufferSourceNode(sound, { buffer });
    source.connect(sound.destination);
    source.start(this.#nextS);
    const afterMs = transitMs + 1000 * (this.#nextS - sound.currentTime + (sound.outputLatency || 0));
    const fresh = nowMs > this.#heard.atMs + 2000;
    this.#heard = { atMs: nowMs, afterMs: fresh ? afterMs : 0.9 * this.#heard.afterMs + 0.1 * afterMs };
    this.#nextS += buffer.duration;
  }
}
