// Drawing the score against the number of labels, with its interval as a band.

const WIDTH = 296;
const HEIGHT = 140;
const MARGIN = { left: 36, right: 14, top: 8, bottom: 22 };
const GRID_LINES = 4; // about

/** Return an SVG of the points, each [labels, score, low, high]. `format` writes a score. */
export function drawCurve(points, format, isShare) {
  const step = roundStep((Math.max(...points.map(high)) - Math.min(...points.map(low))) / GRID_LINES || 0.1);
  const bottom = Math.floor(Math.min(...points.map(low)) / step);
  let top = Math.max(bottom + 1, Math.ceil(Math.max(...points.map(high)) / step));
  if (isShare) top = Math.max(bottom + 1, Math.min(top, Math.round(1 / step)));
  const mostLabels = points.at(-1)[0];
  const x = (labels) => MARGIN.left + (labels / mostLabels) * (WIDTH - MARGIN.left - MARGIN.right);
  const y = (score) => MARGIN.top + ((top - score / step) / (top - bottom)) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const path = (edge) => points.map((point) => `${x(point[0])},${y(edge(point))}`);

  const description = points.map(([labels, score]) => `${format(score)} at ${labels} labels`).join(", ");
  const svg = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": description });
  for (let line = bottom; line <= top; line++) {
    const height = y(line * step);
    svg.append(
      shape("line", { x1: x(0), x2: x(mostLabels), y1: height, y2: height }),
      shape("text", { x: x(0) - 5, y: height + 4, "text-anchor": "end" }, format(line * step)),
    );
  }
  svg.append(
    shape("text", { x: x(0), y: HEIGHT - 5 }, "0"),
    shape("text", { x: x(mostLabels), y: HEIGHT - 5, "text-anchor": "end" }, `${mostLabels} labels`),
    shape("polygon", { class: "band", points: [...path(high), ...path(low).reverse()].join(" ") }),
    shape("polyline", { class: "line", points: path((point) => point[1]).join(" ") }),
    ...points.map(([labels, score]) => shape("circle", { cx: x(labels), cy: y(score), r: 3 })),
  );
  return svg;
}

function low(point) {
  return point[2];
}

function high(point) {
  return point[3];
}

/** Return the nearest step above this one that is 1, 2 or 5 times a power of ten. */
function roundStep(step) {
  const power = 10 ** Math.floor(Math.log10(step));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= step);
}

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}
