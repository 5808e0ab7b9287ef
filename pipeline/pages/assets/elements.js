// Builds the page from elements and text nodes, so that no name or note is ever read as markup.

const byId = (id) => document.getElementById(id);

/** element("td.when.small", {title: "..."}, "text", child): empty children are left out. */
function element(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const made = document.createElement(name);
  if (classes.length) made.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(made, children.shift());
  return fill(made, ...children);
}

function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(2).filter(Boolean));
  return parent;
}

/** Like `fill`, but children that are unchanged stay, and keep the focus and the selection. */
function renew(parent, ...children) {
  const [before, after] = [[...parent.children], children.flat(2).filter(Boolean)];
  if (before.length !== after.length) fill(parent, after);
  else after.forEach((child, at) => child.isEqualNode(before[at]) || before[at].replaceWith(child));
}

function drawing(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  return fill(made, ...children);
}

/** A row of buttons, of which one is pressed. */
function choices(labels, pressed, choose) {
  const press = (index) => buttons.forEach((one, at) => (one.ariaPressed = at === index));
  const buttons = labels.map((label, index) =>
    element("button", { onclick: () => (press(index), choose(index)) }, label),
  );
  press(pressed);
  return element("div.buttons", buttons);
}

function key(...pairs) {
  const items = pairs
    .filter(Boolean)
    .map(([look, text]) => element("span", element(`i.${look}`), text));
  return element("p.key", items);
}

const addressOf = (parts) => `#${new URLSearchParams(parts)}`;
const linkTo = (valve) => addressOf({ valve });
const askedFor = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Wait for a pause in the typing. */
function debounced(act) {
  let timer;
  return () => (clearTimeout(timer), (timer = setTimeout(act, 200)));
}
