// The microphone: its level for the meter, and its sound as Opus.

import { bytesOf, fields } from "./link.js";

// A constant rate, since sizes that follow the speech give it away through the encryption.
const OPUS = { codec: "opus", numberOfChannels: 1, bitrate: 16000, opus: { frameDuration: 40000, complexity: 5 } };

const MOST_WAITING = 16; // on a device that cannot keep up, sound is dropped and not delayed

export class Microphone {
  context = new AudioContext(); // at the device's own rate, which Firefox insists on
  level = 0; // from 0 to 1
  sending = false;
  onBlock = () => {}; // a clock that runs in a hidden tab too
  /** @type {MediaStreamAudioSourceNode | null} */ #source = null;
  #blocks;
  #encoder;
  #samples = 0;

  /** @param {import("./link.js").Link} link */
  constructor(link) {
    const output = (/** @type {EncodedAudioChunk} */ chunk) => {
      if (!(this.sending && link.clear)) return;
      link.send("v", fields([4, chunk.timestamp / 1000]), bytesOf(chunk));
      link.flush();
    };
    this.#encoder = new AudioEncoder({ output, error: console.error });
    this.#encoder.configure({ ...OPUS, sampleRate: this.context.sampleRate, bitrateMode: "constant" });
    this.#blocks = this.#load(0).then(() => {
      const node = new AudioWorkletNode(this.context, "blocks", { channelCount: 1, channelCountMode: "explicit" });
      node.port.onmessage = ({ data }) => this.#take(data);
      node.connect(this.context.destination); // it is silent, but Safari runs only what is connected
      return node;
    });
  }

  get track() {
    return this.#source?.mediaStream.getAudioTracks().find((track) => track.readyState === "live");
  }

  /** @param {MediaStreamTrack} [track] */
  async use(track) {
    this.track?.stop();
    this.#source?.disconnect();
    this.#source = track ? this.context.createMediaStreamSource(new MediaStream([track])) : null;
    this.#source?.connect(await this.#blocks);
    this.context.resume();
  }

  /** A browser remembers an address that has failed. @param {number} tries @returns {Promise<void>} */
  #load(tries) {
    const again = () => new Promise((done) => setTimeout(done, 1000)).then(() => this.#load(tries + 1));
    return this.context.audioWorklet.addModule(`blocks.js?${tries}`).catch(again);
  }

  /** @param {Float32Array<ArrayBuffer>} data */
  #take(data) {
    const { sampleRate } = this.context;
    const decibels = 10 * Math.log10(data.reduce((sum, sample) => sum + sample * sample, 1e-9) / data.length);
    this.level = Math.max(1 + decibels / 60, 0.95 * this.level);
    if (!this.sending) data.fill(0); // or the first packet after unmuting would hold a little of what came before
    const timestamp = Math.round((1e6 * this.#samples) / sampleRate);
    const block = new AudioData({
      format: "f32",
      sampleRate,
      numberOfChannels: 1,
      numberOfFrames: data.length,
      timestamp,
      data,
    });
    if (this.#encoder.state === "configured" && this.#encoder.encodeQueueSize < MOST_WAITING)
      this.#encoder.encode(block);
    block.close();
    this.#samples += data.length;
    this.onBlock();
  }
}
