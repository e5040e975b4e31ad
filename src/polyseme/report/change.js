// Sentences reach the tooltip as copies of the page's own nodes, so they are never parsed again.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const MOST_ROWS = 200;
const tip = document.getElementById("tip");
const rows = all("tbody tr").map((row) => [row, row.cells[0].firstChild.textContent.toLowerCase()]);
const buttons = all("nav button");
let pointed;

function search(query) {
  const matches = rows.filter(([, word]) => word.includes(query));
  const shown = new Set(matches.slice(0, MOST_ROWS).map(([row]) => row));
  for (const [row, word] of rows) row.hidden = !shown.has(row) && word !== query;
  const cut = matches.length > MOST_ROWS ? `Showing ${MOST_ROWS} of ${matches.length}.` : "";
  document.getElementById("matches").textContent = matches.length ? cut : "No word matches.";
}

function show(chosen) {
  for (const button of buttons) {
    button.setAttribute("aria-expanded", button === chosen);
    document.getElementById(button.getAttribute("aria-controls")).hidden = button !== chosen;
  }
}

function hover({ currentTarget: map, clientX, clientY }) {
  const at = new DOMPoint(clientX, clientY).matrixTransform(map.getScreenCTM().inverse());
  const gap = (dot) => Math.hypot(dot.cx.baseVal.value - at.x, dot.cy.baseVal.value - at.y);
  const dot = all("circle", map).reduce((best, other) => (gap(other) < gap(best) ? other : best));
  leave();
  if (gap(dot) > 0.15) return;
  (pointed = dot).classList.add("pointed");
  const item = map.closest("section").querySelector(`li[data-use="${dot.dataset.use}"]`);
  tip.replaceChildren(...item.cloneNode(true).childNodes);
  tip.style.setProperty("--colour", dot.parentNode.getAttribute("fill"));
  tip.hidden = false;
  const fitsBelow = clientY + 18 + tip.offsetHeight < innerHeight;
  const room = document.documentElement.clientWidth - tip.offsetWidth;
  tip.style.left = `${Math.max(0, Math.min(clientX - 24, room))}px`;
  tip.style.top = `${fitsBelow ? clientY + 18 : Math.max(0, clientY - 14 - tip.offsetHeight)}px`;
}

function leave() {
  pointed?.classList.remove("pointed");
  tip.hidden = true;
}

search("");
show(buttons[0]);
document.querySelector("input").addEventListener("input", ({ target }) => {
  search(target.value.trim().toLowerCase());
});
for (const button of buttons) button.closest("tr").addEventListener("click", () => show(button));
for (const map of all("svg")) {
  map.addEventListener("pointermove", hover);
  map.addEventListener("pointerdown", hover);
  map.addEventListener("mouseleave", leave);
}
addEventListener("scroll", leave);
for (const button of all("article button")) {
  button.addEventListener("click", () => {
    const isOpen = button.closest("article").classList.toggle("open");
    button.setAttribute("aria-expanded", isOpen);
    button.textContent = isOpen ? "Show the typical ones" : "Show all";
  });
}
