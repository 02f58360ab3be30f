// Loads a page's slower parts as they come into view, and follows a running session. All markup is the server's.
"use strict";

const RUNNING_PAUSE_MS = 700;
const IDLE_PAUSE_MS = 3000;
// Only the last rows of a session still change.
const CHANGING_ROWS = 50;

async function fetchPart(address) {
  const response = await fetch(address);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(page.querySelector(".problem")?.textContent ?? response.statusText);
  return page.body;
}

// Each part may read the whole session, so they take turns.
let loading = Promise.resolve();

const loader = new IntersectionObserver(
  (sightings) => {
    for (const { target } of sightings.filter((sighting) => sighting.isIntersecting)) {
      loader.unobserve(target);
      loading = loading.then(() => fetchPart(target.dataset.load)).then(
        (part) => target.replaceChildren(...part.childNodes),
        (error) => Object.assign(target, { className: "problem", textContent: error.message }),
      );
    }
  },
  { rootMargin: "100% 0px" },
);

// Each row as the server sent it. One that is the same again stays, open or closed.
const sent = new WeakMap();

function takeIn(row) {
  sent.set(row, row.outerHTML);
  if (row.dataset.load) loader.observe(row);
}

async function follow(rows) {
  const status = document.getElementById("end");
  const old = [...rows.children].slice(-CHANGING_ROWS);
  const [part, header] = (await fetchPart(`${rows.dataset.follow}&from=${old[0]?.dataset.place ?? 0}`)).children;
  const wasAtEnd = status.getBoundingClientRect().top < innerHeight;
  let hasChanged = false;
  for (const row of [...part.children]) {
    const earlier = old.shift();
    if (sent.get(earlier) === row.outerHTML) continue;
    hasChanged = true;
    earlier ? earlier.replaceWith(row) : rows.append(row);
    takeIn(row);
    if (earlier?.querySelector("details[open]")) row.querySelector("details")?.setAttribute("open", "");
  }
  for (const gone of old) gone.remove();
  status.textContent = part.dataset.status ?? "";
  if (hasChanged) document.querySelector("header").replaceWith(header);
  if (hasChanged && wasAtEnd) status.scrollIntoView({ block: "nearest" });
}

async function keepFollowing(rows) {
  const status = document.getElementById("end");
  for (;;) {
    await new Promise((wake) => setTimeout(wake, status.textContent === "running" ? RUNNING_PAUSE_MS : IDLE_PAUSE_MS));
    if (!document.hidden) await follow(rows).catch((error) => (status.textContent = `not live: ${error.message}`));
  }
}

document.querySelectorAll("[data-place], [data-load]").forEach(takeIn);
document.querySelectorAll("[data-follow]").forEach(keepFollowing);

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.select();
});
