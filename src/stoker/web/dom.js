// Pages describe what they show with h(), and render() changes only what differs. So focus, selection, scroll and
// typed text outlast a redraw. Strings only ever become text nodes and attribute values.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked"]);
const described = new WeakMap();
let draw = () => {};
let isDrawDue = false;

/** h("a.button.primary", {href, onclick, key, style: {width: "5%"}}, ...children). The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? { ...rest.shift() } : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return new Described(tag || "div", attributes, flattened(rest));
}

class Described {
  constructor(tag, attributes, children) {
    Object.assign(this, { tag, attributes, children });
  }
}

export function mount(root, view) {
  draw = () => render(root, flattened([view()]));
  draw();
}

/** Handlers and polls call this themselves. */
export function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  queueMicrotask(() => {
    isDrawDue = false;
    draw();
  });
}

// What is left out keeps its place as empty text, so that its neighbours are still matched with themselves.
function flattened(children) {
  const isLeftOut = (child) => child == null || typeof child === "boolean";
  return children
    .flat(Infinity)
    .map((child) => (child instanceof Described ? child : isLeftOut(child) ? "" : `${child}`));
}

function identity(child) {
  return typeof child === "string"
    ? ""
    : `${child.tag} ${child.attributes.key ?? child.attributes.class?.split(" ")[0]}`;
}

function render(parent, children) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), (node) => identity(described.get(node) ?? ""));
  const nodes = children.map((child) => spare.get(identity(child))?.pop() ?? created(child, parent));
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    if (node !== next && node.contains(document.activeElement)) {
      while (next !== node) [next] = [next.nextSibling, next.remove()]; // moving it would drop the focus
    }
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, children[index]);
  });
}

function created(child, parent) {
  if (typeof child === "string") return document.createTextNode(child);
  const isDrawing = child.tag === "svg" || (parent.namespaceURI === SVG && parent.localName !== "foreignObject");
  return isDrawing ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function update(node, child) {
  if (typeof child === "string") {
    if (node.data !== child) node.data = child;
    return;
  }
  const before = described.get(node);
  if (before === child) return;
  described.set(node, child);
  const [old, wanted] = [before?.attributes ?? {}, child.attributes];
  const changed = Object.keys({ ...old, ...wanted }).filter((name) => old[name] !== wanted[name]);
  for (const name of changed) if (!PROPERTIES.has(name)) set(node, name, wanted[name], old[name]);
  render(node, child.children);
  for (const name of changed) if (PROPERTIES.has(name) && node[name] !== wanted[name]) node[name] = wanted[name] ?? "";
  wanted.drawn?.(node, !before);
}

function set(node, name, value, old) {
  if (name === "key" || name === "drawn") return;
  if (name.startsWith("on")) node.addEventListener(name.slice(2), handle);
  else if (name === "style") for (const key in { ...old, ...value }) node.style.setProperty(key, value?.[key] ?? "");
  else if (name.startsWith("aria-") && value != null) node.setAttribute(name, value);
  else if (value == null || value === false || (name === "href" && !/^(#|https?:|blob:)/.test(value)))
    node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}

async function handle(event) {
  const outcome = described.get(event.currentTarget).attributes[`on${event.type}`]?.(event);
  redraw();
  await outcome;
  redraw();
}
