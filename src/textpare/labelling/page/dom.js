// Building elements. Users' texts only ever become text nodes, never markup.

export function byId(id) {
  return document.getElementById(id);
}

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Return a user's text in an element that keeps its direction from turning the text around it. */
export function isolated(text) {
  return element("bdi", {}, text);
}

export function formatNumber(number) {
  return number.toLocaleString("en");
}

/** Return a class, a list of tags or a score as a line of text. */
export function labelText(label) {
  if (Array.isArray(label)) return label.join(", ") || "no tags";
  return String(label);
}
