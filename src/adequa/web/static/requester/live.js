// Polls the page and patches only the nodes that differ, which preserves focus, scroll position and input.

const main = document.querySelector("main");
const REFRESH_MS = 3000;
const UPDATING_MS = 1000;
const editedForms = new WeakSet();
let timer;
let latestRequestId = 0;

function morphNode(oldNode, newNode) {
  if (oldNode.isEqualNode(newNode) || editedForms.has(oldNode)) return;
  if (oldNode.nodeType !== Node.ELEMENT_NODE) return void (oldNode.nodeValue = newNode.nodeValue);
  // `open` and `aria-busy` are client state, which the server's markup must not overwrite.
  const isServerAttribute = (name) => name !== "open" && name !== "aria-busy";
  for (const name of oldNode.getAttributeNames().filter(isServerAttribute)) if (!newNode.hasAttribute(name)) oldNode.removeAttribute(name);
  for (const { name, value } of newNode.attributes) if (isServerAttribute(name) && oldNode.getAttribute(name) !== value) oldNode.setAttribute(name, value);
  morphChildren(oldNode, newNode);
}

function morphChildren(parent, newNode) {
  const getKey = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const isKept = (node) => node.matches?.("[data-keep], [data-problem]");
  const unused = [...parent.childNodes].filter((node) => !isKept(node));
  const targetNodes = [...newNode.childNodes].filter((node) => !isKept(node)).map((node) => {
    const matchIndex = unused.findIndex((oldNode) => getKey(oldNode) === getKey(node));
    if (matchIndex < 0) return node;
    const [oldNode] = unused.splice(matchIndex, 1);
    morphNode(oldNode, node);
    return oldNode;
  });
  for (const node of unused) node.remove();
  // Moving a node blurs it, so the other nodes are moved around the focused one.
  const focusedIndex = targetNodes.findIndex((node) => node.contains(document.activeElement));
  let next = parent.firstChild;
  for (const [index, node] of targetNodes.entries()) {
    if (index === focusedIndex) next = node;
    while (next && isKept(next)) next = next.nextSibling;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Keeps the focused control at its viewport position, since a browser's scroll anchoring may be absent or suppressed.
function morphPage(newMain) {
  const anchor = main.querySelector(":focus-visible");
  const oldRect = anchor?.getBoundingClientRect();
  morphChildren(main, newMain);
  const wasInViewport = oldRect && oldRect.bottom > 0 && oldRect.top < innerHeight;
  const offset = wasInViewport && anchor.isConnected ? anchor.getBoundingClientRect().top - oldRect.top : 0;
  if (offset) scrollBy({ top: offset, behavior: "instant" });
}

const offlineNotice = Object.assign(document.createElement("p"), {
  className: "notice warning offline",
  textContent: "The server is not responding, so this page may be out of date. Retrying…",
  hidden: true,
});
offlineNotice.setAttribute("role", "status");
main.append(offlineNotice);
offlineNotice.dataset.keep = "";

async function refreshPage() {
  const requestId = ++latestRequestId;
  clearTimeout(timer);
  if (document.hidden) return;
  try {
    const response = await fetch(location.href, { headers: { accept: "text/html" } });
    const text = await response.text();
    if (requestId !== latestRequestId) return;
    if (response.redirected || response.status === 404) return location.reload();
    offlineNotice.hidden = response.ok;
    if (response.ok) morphPage(new DOMParser().parseFromString(text, "text/html").querySelector("main"));
  } catch {
    if (requestId !== latestRequestId) return;
    offlineNotice.hidden = false;
  }
  scheduleRefresh();
}

function scheduleRefresh() {
  timer = setTimeout(refreshPage, main.querySelector("[data-updating]") ? UPDATING_MS : REFRESH_MS);
}

function navigateTo(url) {
  url.hash = "";
  history.replaceState(null, "", url);
  return refreshPage();
}

// A form with data-live="PARAMETER" filters on input, and resets that paging parameter.
function applyFilter(form) {
  const url = new URL(location.href);
  url.searchParams.delete(form.dataset.live);
  for (const [name, value] of new FormData(form)) value ? url.searchParams.set(name, value) : url.searchParams.delete(name);
  navigateTo(url);
}

let debounceTimer;
document.addEventListener("input", ({ target: { form } }) => {
  if (!form) return;
  editedForms.add(form);
  if (!form.hasAttribute("data-live")) return;
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(applyFilter, 200, form);
});
document.addEventListener("reset", ({ target }) => editedForms.delete(target));
document.addEventListener("submit", (event) => {
  if (!event.target.hasAttribute("data-live")) return;
  event.preventDefault();
  applyFilter(event.target);
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-live]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const list = document.getElementById(link.hash.slice(1));
  navigateTo(new URL(link.href)).then(() => list?.getBoundingClientRect().top < 0 && list.scrollIntoView());
});
document.addEventListener("adequa:changed", (event) => {
  event.preventDefault();
  document.getElementById("notice")?.remove();
  refreshPage();
});
document.addEventListener("visibilitychange", refreshPage);
scheduleRefresh();
