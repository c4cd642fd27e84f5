// Make an element's children match new markup, and touch only what differs. Focus, scroll,
// selections, open sections and half-typed text survive, since their nodes do.

const alike = (old, next) =>
  old.nodeName === next.nodeName && (old.nodeType !== Node.ELEMENT_NODE || old.id === next.id);

function copyAttributes(old, next) {
  const usersOwn = (name) => name === "open";
  for (const { name } of [...old.attributes]) {
    if (!usersOwn(name) && !next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (!usersOwn(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

export function morph(parent, source) {
  let old = parent.firstChild;
  for (const next of [...source.childNodes]) {
    const moved = next.id && document.getElementById(next.id);
    if (moved && moved !== old && moved.parentNode === parent) {
      old = parent.insertBefore(moved, old);
    }
    if (!old || !alike(old, next)) {
      parent.insertBefore(next, old);
      continue;
    }
    if (old.nodeType === Node.ELEMENT_NODE) {
      copyAttributes(old, next);
      morph(old, next);
    } else if (old.nodeValue !== next.nodeValue) {
      old.nodeValue = next.nodeValue;
    }
    old = old.nextSibling;
  }
  while (old) {
    const gone = old;
    old = old.nextSibling;
    gone.remove();
  }
}
