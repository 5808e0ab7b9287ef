// What people do to alarms and valves, which only the served page offers.

/** Each action's address, its title, and the fields of its dialog besides the name and the note. */
const ACTIONS = {
  acknowledge: ["alarms/acknowledge", "Acknowledge"],
  shelve: ["alarms/shelve", "Shelve", "duration"],
  unshelve: ["alarms/unshelve", "Unshelve"],
  close: ["alarms/close", "Close alarm", "verdict", "cause"],
  reclose: ["alarms/close", "Change verdict", "verdict", "cause"],
  note: ["alarms/note", "Add note"],
  takeOut: ["valves/take_out", "Take out of service"],
  restore: ["valves/restore", "Return to service"],
  describe: ["valves/describe", "Edit details", ...DETAILS],
};

// A page opened with a password in its address may not fetch relative to that address.
const servedAt = (path, query) =>
  new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);

async function ask(path, query = {}, body) {
  const posted = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const settings = body ? posted : { signal: AbortSignal.timeout(60e3) };
  const response = await fetch(servedAt(`api/${path}`, query), settings);
  if (response.status === 409) {
    const overtaken = new Error("someone else has acted on this meanwhile.");
    throw Object.assign(overtaken, await response.json());
  }
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** `task` has the `subject` and `about` for the dialog's heading, and the `order` to send. */
function actionButton(action, task) {
  // The value makes a button for something else a changed one, which `renew` replaces.
  const value = JSON.stringify([task.order, task.about, task.values]);
  const onclick = (event) => (event.stopPropagation(), openDialog(action, task));
  return element("button", { value, onclick }, ACTIONS[action][1]);
}

function actionButtons(episode, offered = Object.keys(ACTIONS)) {
  const { state, cleared, latest, verdict } = episode;
  const judged = verdict && state === "closed";
  const allowed = {
    acknowledge: state.endsWith("unacknowledged"),
    shelve: !cleared && state.endsWith("acknowledged"),
    unshelve: state === "shelved",
    close: latest.kind !== "data" && !judged,
    reclose: judged,
    note: true,
  };
  const subject = latest.valve ?? (episode.sharers ? plural(episode.sharers, "valve") : "the feed");
  const task = { subject, about: latest.message, order: { alarms: [latest.alarm] } };
  const button = (one) => actionButton(one, { ...task, ...(one === "reclose" && given(verdict)) });
  return element("div.buttons", offered.filter((one) => allowed[one]).map(button));
}

/** What an earlier verdict said. After a repair that failed, the work to record is new. */
function given({ verdict, cause, at, new_trim, check }) {
  const values = { verdict, cause: cause ?? "" };
  if (check === "failed" || verdict !== "repaired") return { values };
  if (!new_trim) return { values: { ...values, at } };
  return { values: { ...values, at, new_trim }, locked: ["new_trim"] };
}

function endButton(suppression) {
  const { state, valve, alarm } = suppression;
  const [action, order] =
    state === "shelved" ? ["unshelve", { alarms: [alarm] }] : ["restore", { valve }];
  const subject = valve ?? (suppression.kind === "data" ? "the feed" : "a shared alarm");
  return element(
    "div.buttons",
    actionButton(action, { subject, about: suppressionText(suppression), order }),
  );
}

function valveButtons({ valve, details, suppressions }) {
  const task = { subject: valve, order: { valve } };
  const about = "Its alarms are held back until it is returned to service.";
  return element(
    "div.buttons",
    element("a.button", { href: addressOf({ view: "history", of: valve }) }, "History"),
    actionButton("describe", { ...task, values: details }),
    suppressions.every(({ state }) => state === "shelved") &&
      actionButton("takeOut", { ...task, about }),
  );
}
