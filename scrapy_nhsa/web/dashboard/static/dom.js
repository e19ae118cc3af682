// Builds elements. A string is always a text node: nothing here parses markup.

/** An element from `tag.class.class`. Attributes and children that are false or null are left out. */
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  return fill(document.createElement(tag), classes, attributes, children);
}

export function svg(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(element, classes, attributes, children);
}

const present = (value) => value !== false && value !== null && value !== undefined;
const flat = (children) => children.flat(Infinity).filter((child) => present(child) && child !== "");

function fill(element, classes, attributes, children) {
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of flat(children)) element.append(child);
  return element;
}

const CONTROLS = "a[href], button, summary";
const identity = (control) => control.dataset.key ?? control.getAttribute("href") ?? control.textContent;

/**
 * Replaces the children only if they differ, so that polling keeps the selection. The focus goes to
 * the control with the same `data-key`, address or label, or else to `parent`.
 */
export function update(parent, ...children) {
  const next = fill(parent.cloneNode(false), [], null, children);
  if (next.isEqualNode(parent)) return;
  const focused = document.activeElement;
  const wanted = parent.contains(focused) && focused.matches(CONTROLS) ? identity(focused) : null;
  parent.replaceChildren(...next.childNodes);
  if (wanted === null) return;
  const same = [...parent.querySelectorAll(CONTROLS)].find((each) => identity(each) === wanted);
  if (!same) parent.tabIndex = -1;
  (same ?? parent).focus({ preventScroll: true });
}

/** The only way that a crawled address becomes a link. Anything but http(s) stays text. */
export function outsideLink(url, label = url) {
  if (!/^https?:\/\//i.test(url)) return h("span.address", null, url);
  return h("a.address", { href: url, target: "_blank", rel: "noopener noreferrer" }, label);
}

/** `spans` are the search index's: starts and ends, counted in code points. */
export function marked(text, spans) {
  const points = Array.from(text);
  const edges = [0, ...spans.flat(), points.length];
  return edges.slice(1).map((end, place) => {
    const piece = points.slice(edges[place], end).join("");
    return place % 2 ? h("mark", null, piece) : piece;
  });
}
