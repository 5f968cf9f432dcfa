// Keeps the parts marked `data-live` current, and gives the inbox its keys. It never builds markup from text.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];

function load(address, seen) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("GET", address);
    request.responseType = "document";
    if (seen) request.setRequestHeader("Interlock-Seen", seen);
    request.onload = () => (request.status < 300 ? resolve(request.response) : reject());
    request.onerror = reject;
    request.send();
  });
}

function countDown() {
  for (const time of all("time[data-until]")) {
    const seconds = Math.max(0, Math.floor((time.dataset.until - Date.now()) / 1000));
    const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
    time.textContent = seconds ? `${Math.floor(seconds / size)} ${unit} left` : "out of time";
    time.classList.toggle("soon", seconds < 120);
  }
}

// What someone is reading closely or about to click stays where it is.
function isHeld(part) {
  const selection = getSelection();
  return (
    part.querySelector("details[open]") ||
    (!selection.isCollapsed && part.contains(selection.anchorNode)) ||
    ("heldByPointer" in part.dataset && part.querySelector("a:hover, a:focus"))
  );
}

// A click or a key that was meant for what stood here a moment ago must not sign.
let place, calming;
function calm() {
  const now = all(".actions").map((form) => form.offsetTop).join();
  if (now === place) return;
  place = now;
  const mark = (state) => all(".actions button").forEach((button) => (button.ariaDisabled = state));
  mark("true");
  clearTimeout(calming);
  calming = setTimeout(mark, 700, null);
}
calm();
new MutationObserver(calm).observe(document.body, { childList: true, subtree: true });
document.addEventListener("submit", (event) => event.submitter?.ariaDisabled && event.preventDefault());

const shown = new Map(all("[data-live]").map((part) => [part.id, part.innerHTML]));
let seen = document.body.dataset.version;

async function refresh() {
  const page = await load(document.body.dataset.source ?? location.href, seen);
  if (!page?.body?.dataset.version) return;
  if (page.querySelector("[data-fault]")) throw new Error("the gate is not answering");
  const isHalting = document.querySelector(":popover-open");
  if (document.querySelector("[data-placeholder]") && !page.querySelector("[data-placeholder]") && !isHalting) {
    return location.reload();
  }
  document.title = page.title;
  let isCurrent = !isHalting;
  for (const part of all("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh || fresh.innerHTML === shown.get(part.id)) continue;
    if (isHeld(part)) {
      isCurrent = false;
    } else {
      shown.set(part.id, fresh.innerHTML);
      part.replaceChildren(...fresh.childNodes);
    }
  }
  if (isCurrent) seen = page.body.dataset.version;
}

async function keepLive() {
  const isLost = await refresh().then(() => false, () => true);
  document.getElementById("lost").hidden = !isLost;
  countDown();
  setTimeout(keepLive, 1000);
}

for (const part of all("[data-later]")) {
  load(part.dataset.later).then(
    (page) => part.replaceChildren(...page.body.childNodes),
    () => (part.textContent = "This could not be worked out. `interlock amend show` says why."),
  );
}

document.addEventListener("click", (event) => {
  const question = event.target.closest("[data-confirm]")?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// No single key signs: one moves the focus, and Enter does the rest.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat) return event.preventDefault();
  if (event.key === "Escape") return document.activeElement.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const items = all("#queue .item");
  const step = { j: 1, k: -1 }[event.key];
  const target = all("[data-key]").find((control) => control.dataset.key === event.key);
  if (step) items[items.findIndex((item) => item.ariaCurrent) + step]?.click();
  if (target) {
    event.preventDefault();
    target.focus();
  }
});

countDown();
setTimeout(keepLive, 1000);
