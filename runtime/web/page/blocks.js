// An audio worklet, which hands the microphone's sound to the page about every 10 ms.

const BLOCK = 512;

registerProcessor(
  "blocks",
  class extends AudioWorkletProcessor {
    #block = new Float32Array(BLOCK);
    #filled = 0;

    /** @param {Float32Array[][]} inputs */
    process([[samples = new Float32Array(128)]]) {
      this.#block.set(samples, this.#filled);
      this.#filled = (this.#filled + samples.length) % BLOCK;
      if (!this.#filled) this.port.postMessage(this.#block);
      return true;
    }
  },
);
