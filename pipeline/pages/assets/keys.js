// The keys of every page. Each presses a button that is on show, so a finger can do the same.

const KEYS = {
  ArrowLeft: "previous",
  ArrowRight: "next",
  Escape: "back",
  "+": "zoom-in",
  "=": "zoom-in",
  "-": "zoom-out",
  ",": "earlier",
  ".": "later",
  0: "unzoom",
};

addEventListener("keydown", ({ key, altKey, ctrlKey, metaKey, target }) => {
  if (altKey || ctrlKey || metaKey || target.closest("dialog, input, select")) return;
  const button = byId(KEYS[key]);
  if (button?.offsetParent) button.click();
});

/** Step from the valve `at` this place among the `valves`, which may not hold it. */
function valveSteps(valves, at, where) {
  const link = (other, id, text) =>
    at >= 0 && other && element("a.button", { href: linkTo(other.valve), id }, text);
  return element(
    "div.buttons",
    at >= 0 && element("span.quiet", where),
    link(valves[at - 1], "previous", "← Previous"),
    link(valves[at + 1], "next", "Next →"),
    element("a.button", { href: "#", id: "back" }, "Back to the list"),
  );
}
