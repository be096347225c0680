// A worker that finds a face's landmarks in the pictures that it is given. They go no further.

const FOLDER = new URL("tracker/0.10.35/", location.href);

/** @param {string} url */
async function fetched(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`The host lacks ${url}.`);
  return response.arrayBuffer();
}

async function load() {
  const [modes, model] = ["tracker/modes", `${FOLDER}face_landmarker.task`].map(fetched);
  /** @type {typeof import("@mediapipe/tasks-vision")} */
  const { FaceLandmarker } = await import(`${FOLDER}vision_bundle.mjs`);
  const runtime = `${FOLDER}vision_wasm_module_internal`;
  const options = {
    baseOptions: { modelAssetBuffer: new Uint8Array(await model) },
    runningMode: /** @type {const} */ ("VIDEO"),
  };
  const files = { wasmLoaderPath: `${runtime}.js`, wasmBinaryPath: `${runtime}.wasm` };
  const landmarker = await FaceLandmarker.createFromOptions(files, options);

  self.onmessage = (
    /** @type {MessageEvent<{picture: ImageBitmap, timeMs: number}>} */ { data: { picture, timeMs } },
  ) => {
    const { width, height } = picture;
    const [face] = landmarker.detectForVideo(picture, timeMs).faceLandmarks;
    picture.close();
    const points = face && Float32Array.from(face.flatMap(({ x, y, z }) => [x * width, y * height, z * width]));
    self.postMessage({ timeMs, width, height, points });
  };
  self.postMessage({ modes: new Float32Array(await modes) });
}

load().catch(reportError);
