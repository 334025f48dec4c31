// Keeps each part marked data-live as the server would draw it now, and says so when it cannot.
"use strict";

const every = 2000, patience = 10000, focusable = "a, button, summary, input, select";
let fresh = new Date(), pressing = false;

// A part is left alone while a form in it is open, or its text is being selected or clicked.
function inUse(part) {
  const selection = getSelection();
  return pressing || part.querySelector("details[open]") || (!selection.isCollapsed && selection.containsNode(part, true));
}

function replace(part, next) {
  const focused = [...part.querySelectorAll(focusable)].indexOf(document.activeElement);
  const identity = (element) => element && [element.textContent, element.getAttribute("href"), element.value].join();
  const was = identity(document.activeElement);
  part.replaceChildren(...next.childNodes);
  // Focus never slides onto another button.
  if (focused >= 0) [...part.querySelectorAll(focusable)].find((element) => identity(element) === was)?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(patience) });
  if (new URL(response.url).pathname === "/sign-in") throw new Error("you have been signed out; reload the page");
  if (!response.ok) throw new Error(`the page now answers ${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = page.getElementById(part.id);
    if (!next) throw new Error("the page has changed; reload it");
    if (next.innerHTML !== part.innerHTML && !inUse(part)) replace(part, next);
  }
  fresh = new Date();
}

async function keepFresh() {
  const stale = document.getElementById("stale");
  try {
    if (!document.hidden) await refresh();
    stale.hidden = true;
  } catch (error) {
    const why = error.name === "Error" ? error.message : "Tollgate does not answer";
    stale.textContent = `Not updated since ${fresh.toISOString().slice(11, 19)} UTC: ${why}.`;
    stale.hidden = false;
  }
  setTimeout(keepFresh, every);
}

if (document.querySelector("[data-live]")) setTimeout(keepFresh, every);
for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) addEventListener(type, () => (pressing = type === "pointerdown"));

addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});

// Opening a form goes straight to its first field, unless the user is already in one: this event can come late.
addEventListener("toggle", (event) => {
  if (event.target.open && document.activeElement.parentNode === event.target) event.target.querySelector("input:not([type=hidden]), select")?.focus();
}, true);

// A second click must not send a form twice.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (document.body.classList.contains("busy")) event.preventDefault();
  document.body.classList.add("busy");
  setTimeout(() => document.body.classList.remove("busy"), patience);
});
