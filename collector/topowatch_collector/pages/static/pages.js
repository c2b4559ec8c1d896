// Host names, which exist only in this browser. No request that this script causes may hold one.
"use strict";

const NODE_ID = /\bn-[0-9a-f]{16}\b/g;
const WHOLE_ID = /^n-[0-9a-f]{16}$/;
const START_OF_ID = /^n-[0-9a-f]{1,15}$/;
const STORED = "topowatch-names";
const MAX_MATCHES = 8;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const create = (tag, properties) => Object.assign(document.createElement(tag), properties);

// The file's names last; those from alerts' links last as long as the tab.
function stored(storage) {
  try {
    return JSON.parse(window[storage].getItem(STORED)) ?? {};
  } catch {
    return {};
  }
}

function namesFromLinks() {
  const linked = stored("sessionStorage");
  const node = location.pathname.split("/nodes/")[1];
  const host = new URLSearchParams(location.hash.slice(1)).get("host");
  if (host && WHOLE_ID.test(node)) {
    linked[node] = host;
    try {
      sessionStorage.setItem(STORED, JSON.stringify(linked));
    } catch {
      // Without storage, the name still holds for this page.
    }
  }
  return linked;
}

const fromFile = stored("localStorage");
const names = { ...namesFromLinks(), ...fromFile };
const named = (text) => text.replace(NODE_ID, (id) => names[id] ?? id);

function showNames() {
  const texts = document.createTreeWalker(document.documentElement, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode;
    if (text.data.includes("n-") && !text.parentElement.closest("code, option")) text.data = named(text.data);
  }
  for (const attribute of ["title", "aria-label"]) {
    for (const element of all(`[${attribute}*="n-"]`)) {
      element.setAttribute(attribute, named(element.getAttribute(attribute)));
    }
  }
  for (const hint of all("[data-unless-named]")) hint.hidden = hint.dataset.unlessNamed in names;
}

// A fragment is never sent, and a redirect carries it along.
function keepHost() {
  const fragment = location.hash.startsWith("#host=") ? location.hash : "";
  for (const element of all("[data-keeps-host]")) {
    const attribute = element.href ? "href" : "action";
    element.setAttribute(attribute, element.getAttribute(attribute) + fragment);
  }
  for (const form of all("[data-retry]")) location.replace(form.dataset.retry + fragment);
}

function parseNames(text) {
  const parsed = JSON.parse(text);
  const entries = Object.entries(parsed ?? {});
  if (!entries.length || !entries.every(([id, host]) => WHOLE_ID.test(id) && typeof host === "string")) {
    throw new SyntaxError();
  }
  return parsed;
}

function offerNamesFile(picker) {
  const state = document.getElementById("names-state");
  const count = Object.keys(fromFile).length;
  state.textContent = `${count ? count.toLocaleString("en") : "No"} names are loaded.`;
  picker.addEventListener("change", async () => {
    try {
      localStorage.setItem(STORED, JSON.stringify(parseNames(await picker.files[0].text())));
      location.reload();
    } catch (error) {
      state.textContent =
        error instanceof SyntaxError
          ? 'That is not a names file, which is JSON such as {"n-0123456789abcdef": "gpu001"}.'
          : `The browser would not keep the file: ${error.message}`;
    }
  });
  document.getElementById("names-forget").addEventListener("click", () => {
    localStorage.removeItem(STORED);
    sessionStorage.removeItem(STORED);
    location.reload();
  });
}

function matches(typed, to) {
  const words = typed.trim().toLowerCase();
  const short = words.split(".")[0];
  if (WHOLE_ID.test(words)) return [[named(words), to + words]];
  const found = Object.entries(names).filter(([, host]) => short && host.toLowerCase().includes(short));
  found.sort(([, a], [, b]) => a.length - b.length || (a < b ? -1 : 1));
  if (!found.length && START_OF_ID.test(words)) return [[`Ids that start with ${words}`, `/?id=${words}#nodes`]];
  return found.slice(0, MAX_MATCHES).map(([id, host]) => [host, to + id]);
}

function offerSearch(form) {
  const [input, list] = all("input, ul", form);
  input.addEventListener("input", () => {
    const items = matches(input.value, form.dataset.to).map(([textContent, href]) => create("a", { textContent, href }));
    if (!items.length && input.value) {
      items.push(Object.keys(fromFile).length ? "No such host." : "To find a host by name, load a file under Names.");
    }
    list.replaceChildren(...items.map(() => create("li")));
    items.forEach((item, index) => list.children[index].append(item));
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    list.querySelector("a")?.click();
  });
  form.addEventListener("keydown", (event) => {
    const stops = all("input, a", form);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    stops[stops.indexOf(document.activeElement) + step]?.focus();
  });
}

function offerSifting(input) {
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const cause of all(".causes > li")) {
      const text = all(".summary, .summary + p", cause).map((part) => part.textContent.toLowerCase()).join(" ");
      cause.hidden = !words.every((word) => text.includes(word));
    }
  });
}

// A reason such as "swapped with gpu002" goes on record with the id, and is shown with the name again.
function concealNames({ formData }) {
  const ids = new Map(Object.entries(names).map(([id, host]) => [host.toLowerCase(), id]));
  const conceal = (word) => {
    const host = word.split(".")[0].toLowerCase();
    const dash = word.lastIndexOf("-");
    return ids.get(host) ?? (dash > 0 ? conceal(word.slice(0, dash)) + word.slice(dash) : word);
  };
  for (const field of ["reason", "by"].filter((name) => formData.has(name))) {
    formData.set(field, formData.get(field).replace(/\w(?:[\w-]|\.(?=\w))*/g, conceal));
  }
}

showNames();
keepHost();
all("#names-file").forEach(offerNamesFile);
all(".finder").forEach(offerSearch);
all("#sift").forEach(offerSifting);
all(".action").forEach((form) => form.addEventListener("formdata", concealNames));
addEventListener("hashchange", () => location.hash.startsWith("#host=") && location.reload());
addEventListener("keydown", (event) => {
  if (event.key === "Escape") all(".menu").forEach((menu) => (menu.open = false));
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
});
