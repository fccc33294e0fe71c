"use strict";
// The tear sheet's timeline and price charts, which the server drew and packed.

const PAGE_SIZE = 20;
const byId = (id) => document.getElementById(id);
const packed = JSON.parse(byId("packed").textContent);

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

const ESCAPES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;" };
const escaped = (text) => text.replace(/[&<>"']/g, (letter) => ESCAPES[letter]);

async function* matching(words, kind, newestFirst, cancelled) {
  const ordered = (list) => (newestFirst ? [...list].reverse() : list);
  for (const chunk of ordered(packed.timeline)) {
    if (cancelled()) return;
    for (const html of ordered(await unpack(chunk))) {
      if (!html.match(/data-has="(.*?)"/)[1].includes(kind)) continue;
      const text = words.length ? html.replace(/<[^>]*>/g, " ").toLowerCase() : "";
      if (words.every((word) => text.includes(word))) yield html;
    }
  }
}

let search;

async function showMore(mine, replace) {
  const found = [];
  let next = mine.next ?? (await mine.results.next());
  for (; !next.done && found.length < PAGE_SIZE; next = await mine.results.next()) found.push(next.value);
  if (mine !== search) return;
  mine.next = next;
  if (replace) byId("decisions").replaceChildren();
  byId("decisions").insertAdjacentHTML("beforeend", found.join(""));
  byId("more").hidden = next.done;
  byId("more").disabled = false;
  byId("none").hidden = byId("decisions").children.length > 0;
}

function restart() {
  const words = escaped(byId("words").value.toLowerCase()).split(/\s+/).filter(Boolean);
  const mine = (search = {});
  mine.results = matching(words, byId("kind").value, byId("order").value === "newest", () => mine !== search);
  byId("more").disabled = true;
  return showMore(mine, true);
}

async function reveal(orderId) {
  byId("words").value = orderId;
  byId("kind").value = "";
  await restart();
  const order = document.querySelector(`article[data-id="${CSS.escape(orderId)}"]`);
  if (order) {
    order.classList.add("sought");
    order.closest("details").open = true;
  }
  byId("timeline").scrollIntoView();
}

async function showPrices() {
  byId("price-chart").innerHTML = await unpack(packed.prices[byId("symbol").selectedIndex]);
}

byId("filters").addEventListener("input", restart);
byId("more").addEventListener("click", () => {
  byId("more").disabled = true;
  showMore(search, false);
});
byId("symbol")?.addEventListener("input", showPrices);
document.addEventListener("click", (event) => event.target.dataset.order && reveal(event.target.dataset.order));
restart();
if (packed.prices.length) showPrices();
