// A worker that finds a face's landmarks in the pictures that it is given. They go no further.

const FOLDER = new URL("tracker/0.10.35/", location.href);

async function load() {
  const model = fetch(`${FOLDER}face_landmarker.task`).then((response) => response.bytes());
  /** @type {typeof import("@mediapipe/tasks-vision")} */
  const { FaceLandmarker } = await import(`${FOLDER}vision_bundle.mjs`);
  const runtime = `${FOLDER}vision_wasm_module_internal`;
  const options = { baseOptions: { modelAssetBuffer: await model }, runningMode: /** @type {const} */ ("VIDEO") };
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
  self.postMessage({});
}

load().catch(reportError);
