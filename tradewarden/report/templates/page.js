"use strict";
// The theme switch, and reading and zooming charts. Handlers sit on the document, so charts
// that arrive later need no setting up.

const theme = document.documentElement.dataset;
let remembered = {};
try {
  remembered = localStorage;
} catch {
  // A sandboxed page has no storage, so its theme lasts until it is closed.
}
if (remembered.theme) theme.theme = remembered.theme;
document.getElementById("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  remembered.theme = theme.theme = (theme.theme ?? system) === "dark" ? "light" : "dark";
});

class Chart {
  static all = new WeakMap();

  static at(element) {
    const figure = element.closest?.(".chart[data-first]");
    if (figure && !Chart.all.has(figure)) Chart.all.set(figure, new Chart(figure));
    return figure && Chart.all.get(figure);
  }

  constructor(figure) {
    this.figure = figure;
    this.find = (selector) => figure.querySelector(selector);
    this.box = this.find(".lines").viewBox.baseVal;
    this.series = [...figure.querySelectorAll("polyline")].reverse().map((line) =>
      line.getAttribute("points").split(" ").map((pair) => pair.split(",").map(Number)));
    this.axes = [".rows", ".columns"].map((name) => [name, this.find(name).innerHTML]);
    [this.from, this.to] = [0, this.box.width];
  }

  dayAt(event) {
    const { left, width } = this.find(".plot").getBoundingClientRect();
    const share = Math.min(1, Math.max(0, (event.clientX - left) / width));
    return this.from + share * (this.to - this.from);
  }

  date(day) {
    return new Date((+this.figure.dataset.first + Math.round(day)) * 864e5).toISOString().slice(0, 10);
  }

  show(y) {
    const { scale, unit } = this.figure.dataset;
    const style = { money: "currency", percent: "percent" }[unit];
    const value = "log" in this.figure.dataset ? 10 ** (-y / scale) : -y / scale + 0;
    const digits = Math.abs(value) < 1000 ? 2 : 0;
    const size = unit !== "percent" && Math.abs(value) < 1
      ? { maximumSignificantDigits: 4 }
      : { minimumFractionDigits: digits, maximumFractionDigits: digits };
    return value.toLocaleString("en-US", { style, currency: "USD", ...size });
  }

  highlight(from, to) {
    const share = (day) => `${((day - this.from) / (this.to - this.from)) * 100}%`;
    this.find(".cursor").setAttribute("x", share(Math.min(from, to)));
    this.find(".cursor").setAttribute("width", from === to ? 1 : share(this.from + Math.abs(to - from)));
  }

  read(day) {
    const nearest = (points) =>
      points.reduce((best, point) => (Math.abs(point[0] - day) < Math.abs(best[0] - day) ? point : best));
    const points = this.series.map(nearest);
    const [shown] = nearest(points);
    this.figure.querySelectorAll(".key b").forEach((label, n) => {
      label.textContent = points[n][0] === shown ? this.show(points[n][1]) : "";
    });
    this.find("time").textContent = this.date(shown);
    this.highlight(this.dragFrom ?? shown, this.dragFrom === undefined ? shown : day);
  }

  zoom(from, to) {
    const ys = this.series.flat().filter(([x]) => x >= from && x <= to).map(([, y]) => y);
    if (ys.length < 3) return;
    const room = (Math.max(...ys) - Math.min(...ys)) * 0.08 || this.box.height / 100;
    const [top, height] = [Math.min(...ys) - room, Math.max(...ys) - Math.min(...ys) + 2 * room];
    this.place(from, to, top, height);
    this.figure.querySelectorAll(".rows text").forEach((label) => {
      label.textContent = this.show(top + (parseFloat(label.getAttribute("y")) / 100) * height);
    });
    this.find(".columns").innerHTML = [10, 30, 50, 70, 90]
      .map((x) => `<text x="${x}%" y="100%" dy="18">${this.date(from + ((to - from) * x) / 100)}</text>`)
      .join("");
  }

  reset() {
    this.place(0, this.box.width, this.box.y, this.box.height);
    for (const [name, html] of this.axes) this.find(name).innerHTML = html;
  }

  place(from, to, top, height) {
    [this.from, this.to] = [from, to];
    const shares = {
      x: -from / (to - from),
      width: this.box.width / (to - from),
      y: (this.box.y - top) / height,
      height: this.box.height / height,
    };
    for (const name in shares) this.find(".zoom").setAttribute(name, `${shares[name] * 100}%`);
    this.find("button").hidden = !this.figure.classList.toggle("zoomed", shares.width > 1);
  }
}

let dragged;
document.addEventListener("pointermove", (event) => {
  const chart = dragged ?? Chart.at(event.target);
  if (dragged || event.target.closest?.(".plot")) chart?.read(chart.dayAt(event));
});
document.addEventListener("pointerdown", (event) => {
  dragged = (!event.button && event.target.closest(".plot") && Chart.at(event.target)) || undefined;
  if (dragged) dragged.dragFrom = dragged.dayAt(event);
});
for (const name of ["pointerup", "pointercancel"]) {
  document.addEventListener(name, (event) => {
    if (!dragged) return;
    const [from, to] = [dragged.dragFrom, dragged.dayAt(event)].sort((a, b) => a - b);
    if (name === "pointerup" && to - from > (dragged.to - dragged.from) / 100) dragged.zoom(from, to);
    dragged.dragFrom = undefined;
    dragged.read(dragged.dayAt(event));
    dragged = undefined;
  });
}
document.addEventListener("click", (event) => {
  if (event.target.matches(".chart button")) Chart.at(event.target).reset();
});
