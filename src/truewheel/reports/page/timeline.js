"use strict";

const { lanes, load, cores } = JSON.parse(document.getElementById("data").textContent);
const canvas = document.querySelector("canvas");
const pen = canvas.getContext("2d");
const COLOURS = {
  run: "#6b7482", critical: "#b4561b", phase: "#6a54b8", compile: "#2f6fc4", hit: "#1f7a45",
  link: "#117b84", generator: "#a8552b", probe: "#7d8694", test: "#8a6d0b", failed: "#bf3131",
};
const LABELS = 120, ROW = 22, AXIS = 20, LOAD = 36, SHORTEST = 0.001;

// A row for each job's name, and one for each of its lanes.
const rows = lanes.flatMap((lane, n) => (lane.job === lanes[n - 1]?.job ? [lane] : [{ title: lane.job }, lane]));
const total = lanes.reduce((end, lane) => lane.spans.reduce((e, [at, length]) => Math.max(e, at + length), end), SHORTEST);
let from = 0, shown = total;

const width = () => canvas.clientWidth - LABELS;
const toX = (time) => LABELS + ((time - from) / shown) * width();
const toTime = (x) => from + ((x - LABELS) / width()) * shown;
const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);

function drawAxis(height) {
  const power = 10 ** Math.floor(Math.log10(shown / 8));
  const step = power * [1, 2, 5, 10].find((factor) => (power * factor * width()) / shown >= 70 || factor === 10);
  for (let tick = Math.ceil(from / step); tick * step <= from + shown; tick++) {
    pen.fillStyle = colour("--line");
    pen.fillRect(toX(tick * step), 4, 1, height);
    pen.fillStyle = colour("--quiet");
    pen.fillText(`${+(tick * step).toPrecision(8)} s`, toX(tick * step) + 4, AXIS / 2);
  }
}

function drawBar(start, end, y, height, fill) {
  const left = Math.max(toX(start), LABELS), right = Math.min(toX(end), LABELS + width());
  if (right < left) return [left, 0];
  pen.fillStyle = fill;
  pen.fillRect(left, y, Math.max(right - left - 0.5, 0.7), height);
  return [left, right - left];
}

function drawLane(lane, y) {
  pen.fillStyle = colour("--quiet");
  pen.fillText(lane.name, 10, y + ROW / 2, LABELS - 14);
  for (const [start, length, name, kind] of lane.spans) {
    const [left, room] = drawBar(start, start + length, y + 1, ROW - 3, COLOURS[kind]);
    if (room < 28) continue;
    pen.save();
    pen.beginPath();
    pen.rect(left, y, room - 4, ROW);
    pen.clip();
    pen.fillStyle = "#fff";
    pen.fillText(pen.measureText(name).width < room - 8 ? name : name.split("/").pop(), left + 4, y + ROW / 2);
    pen.restore();
  }
}

function draw() {
  const height = AXIS + LOAD + rows.length * ROW;
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  drawAxis(height);
  pen.fillText("cores in use", 10, AXIS + LOAD / 2);
  const most = load.reduce((highest, [, busy]) => Math.max(highest, busy), cores);
  load.forEach(([start, busy], n) => {
    const tall = (busy / most) * (LOAD - 4);
    drawBar(start, load[n + 1]?.[0] ?? total, AXIS + LOAD - tall, tall, "#8fb0dd");
  });
  rows.forEach((row, n) => {
    const y = AXIS + LOAD + n * ROW;
    if (row.spans) return drawLane(row, y);
    pen.fillStyle = colour("--text");
    pen.fillText(row.title, 0, y + ROW / 2 + 2);
  });
  document.getElementById("range").textContent = `${from.toFixed(3)} s to ${(from + shown).toFixed(3)} s`;
}

function show(start, length) {
  shown = length;
  from = Math.min(Math.max(start, 0), total - shown);
  draw();
}

function zoom(factor, around = from + shown / 2) {
  const length = Math.min(Math.max(shown * factor, SHORTEST), total);
  show(around - ((around - from) * length) / shown, length);
}

function describe(event) {
  const time = toTime(event.offsetX), slack = shown / width();
  const row = event.offsetX >= LABELS && rows[Math.floor((event.offsetY - AXIS - LOAD) / ROW)];
  const span = row?.spans?.find(([start, length]) => start - slack <= time && time <= start + length + slack);
  return span ? `${span[2]}: ${span[1].toFixed(3)} s (${span[3] === "hit" ? "from the cache" : span[3]})` : "";
}

document.getElementById("zoom-in").onclick = () => zoom(0.5);
document.getElementById("zoom-out").onclick = () => zoom(2);
document.getElementById("zoom-all").onclick = () => show(0, total);
canvas.addEventListener("wheel", (event) => {
  // A plain wheel scrolls the page. A pinch arrives with ctrlKey.
  if (!event.ctrlKey) return;
  event.preventDefault();
  zoom(Math.exp(event.deltaY / 200), toTime(event.offsetX));
}, { passive: false });
canvas.ondblclick = (event) => zoom(0.5, toTime(event.offsetX));
canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
canvas.onpointermove = (event) => {
  if (event.buttons) show(from - (event.movementX / width()) * shown, shown);
  document.getElementById("pointed").textContent = describe(event);
};
window.onresize = draw;
matchMedia("(prefers-color-scheme: dark)").onchange = draw;
draw();
