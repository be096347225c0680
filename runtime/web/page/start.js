// A change of network cuts off whatever is loading, and a browser never asks again for a script or a style.

const again = () => setTimeout(() => location.reload(), 1000);
import("./main.js").then(
  () => getComputedStyle(document.documentElement).colorScheme === "dark" || again(),
  (error) => error instanceof SyntaxError || again(),
);
