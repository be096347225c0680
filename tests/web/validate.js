// Prints the errors that Khronos' validator finds in each file, as one JSON list.
const { readFileSync } = require("node:fs");
const { validateBytes } = require("gltf-validator");

Promise.all(process.argv.slice(2).map((file) => validateBytes(new Uint8Array(readFileSync(file)), { maxIssues: 0 }))).then(
  (reports) => console.log(JSON.stringify(reports.flatMap((r) => r.issues.messages.filter((m) => m.severity === 0)).slice(0, 9))),
);
