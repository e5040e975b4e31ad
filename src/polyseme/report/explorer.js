// Sentences reach the tooltip as copies of the page's own nodes, so they are never parsed again.
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const maps = JSON.parse(byId("maps").textContent);
const [map, tip] = [byId("map"), byId("tip")];
const layers = all("[data-layer]");
const uses = [];
for (const dot of all("circle")) uses[dot.dataset.use] = { dot };
for (const item of all("article li")) {
  const text = item.querySelector(".text").textContent.toLowerCase();
  Object.assign(uses[item.dataset.use], { item, text, group: item.closest("article") });
}
let layer = layers.findIndex((button) => button.getAttribute("aria-pressed") === "true");
let pointed;

function showLayer(chosen) {
  layer = chosen;
  layers.forEach((button, at) => button.setAttribute("aria-pressed", at === layer));
  uses.forEach(({ dot }, at) => {
    const [x, y] = maps[layer][at];
    dot.style.transform = `translate(${x}px, ${y}px)`;
  });
  byId("spelt").hidden = layer !== 0;
  byId("contextual").hidden = layer === 0;
  all("article").forEach((group, at) => {
    const label = all(".label")[at];
    const [x, y] = densest(maps[layer].filter((_, use) => uses[use].group === group));
    label.hidden = layer === 0 || at >= 6; // more would cover each other
    label.style.left = `clamp(4rem, ${50 + 47 * x}%, 100% - 4rem)`;
    label.style.top = `max(2rem, ${50 + 47 * y}%)`;
  });
}

// A group may lie in several patches, with its mean in none of them.
function densest(points) {
  const some = points.filter((_, at) => at % Math.ceil(points.length / 200) === 0);
  const crowd = ([x, y]) => some.reduce((sum, [a, b]) => sum + Math.exp(-10 * Math.hypot(x - a, y - b)), 0);
  const crowds = some.map(crowd);
  return some[crowds.indexOf(Math.max(...crowds))];
}

function point(use) {
  pointed?.dot.classList.remove("pointed");
  use?.dot.classList.add("pointed");
  pointed = use;
  tip.hidden = true;
}

function nearest({ clientX, clientY }) {
  const toScreen = map.getScreenCTM();
  let [best, least] = [undefined, 24];
  uses.forEach((use, at) => {
    const { x, y } = new DOMPoint(...maps[layer][at]).matrixTransform(toScreen);
    const distance = Math.hypot(x - clientX, y - clientY);
    if (distance < least && !use.dot.classList.contains("unmatched")) [best, least] = [use, distance];
  });
  return best;
}

function hover(event) {
  point(nearest(event));
  if (!pointed) return;
  tip.replaceChildren(...pointed.item.cloneNode(true).childNodes);
  tip.style.setProperty("--colour", pointed.group.style.getPropertyValue("--colour"));
  tip.hidden = false;
  const frame = map.getBoundingClientRect();
  const [x, y] = [event.clientX - frame.left, event.clientY - frame.top];
  const fitsBelow = y + 18 + tip.offsetHeight < frame.height || y < frame.height / 2;
  tip.style.left = `${Math.max(0, Math.min(x - 24, frame.width - tip.offsetWidth))}px`;
  tip.style.top = `${fitsBelow ? y + 18 : y - 14 - tip.offsetHeight}px`;
}

function search(query) {
  let count = 0;
  for (const { dot, item, text } of uses) {
    const matches = text.includes(query);
    for (const element of [dot, item]) element.classList.toggle("unmatched", !matches);
    count += matches;
  }
  document.body.classList.toggle("searching", query !== "");
  byId("matches").textContent = query ? `Found in ${count} of ${uses.length}.` : "";
}

function single(group) {
  for (const use of uses) use.dot.classList.toggle("aside", Boolean(group) && use.group !== group);
}

showLayer(layer);
layers.forEach((button, at) => button.addEventListener("click", () => showLayer(at)));
map.addEventListener("pointermove", hover);
map.addEventListener("pointerdown", hover);
map.addEventListener("mouseleave", () => point());
document.querySelector("input").addEventListener("input", ({ target }) => {
  search(target.value.trim().toLowerCase());
});
for (const use of uses) use.item.addEventListener("mouseenter", () => point(use));
for (const group of all("article")) {
  group.addEventListener("mouseenter", () => single(group));
  group.addEventListener("mouseleave", () => {
    single();
    point();
  });
  group.querySelector("button")?.addEventListener("click", ({ target }) => {
    const isOpen = group.classList.toggle("open");
    target.setAttribute("aria-expanded", isOpen);
    target.textContent = isOpen ? "Show the typical ones" : "Show all";
  });
}
