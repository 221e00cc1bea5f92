// Builds the page from nodes. No string is ever parsed as markup.

export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// h("p.muted", {title}, ...children) makes an element. Strings become text nodes.
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...present(children));
  return node;
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

export const fill = (parent, ...children) => parent.replaceChildren(...present(children));

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const drawn = new WeakMap();

// sync draws a node for each item, and keeps those whose item has not changed,
// so that a refresh takes away neither the focus, a selection nor a click.
export function sync(parent, items, draw) {
  const old = drawn.get(parent) ?? new Map();
  const nodes = new Map();
  for (const item of items) {
    const key = document.documentElement.lang + JSON.stringify(item);
    nodes.set(key, old.get(key) ?? draw(item));
  }
  for (const [key, node] of old) if (!nodes.has(key)) node.remove();
  let next = null;
  for (const node of [...nodes.values()].reverse()) {
    if (node.parentNode !== parent || node.nextSibling !== next) parent.insertBefore(node, next);
    next = node;
  }
  drawn.set(parent, nodes);
}

let toastTimer;

export function toast(text, isError) {
  Object.assign($("toast"), { textContent: text, hidden: false, className: isError ? "bad" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), isError ? 15000 : 5000);
}

// latest wraps an async function so that only its newest call is told it is current.
export function latest(run) {
  let calls = 0;
  return () => {
    const number = ++calls;
    return run(() => number === calls);
  };
}

export function debounce(run) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(run, 150);
  };
}
