// What people do to alarms and valves, which only the served page offers.

/** Each action's address, its title, and the fields of its dialog besides the name and the note. */
const ACTIONS = {
  acknowledge: ["alarms/acknowledge", "Acknowledge"],
  shelve: ["alarms/shelve", "Shelve", "duration"],
  unshelve: ["alarms/unshelve", "Unshelve"],
  close: ["alarms/close", "Close alarm", "verdict", "cause"],
  reclose: ["alarms/close", "Change verdict", "verdict", "cause"],
  note: ["alarms/note", "Add note"],
  passed: ["passed/acknowledge", "Acknowledge"],
  takeOut: ["valves/take_out", "Take out of service"],
  restore: ["valves/restore", "Return to service"],
  describe: ["valves/describe", "Edit details", ...DETAILS],
};
const drafts = new Map(); // notes that were typed and not saved, by what they were about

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
  const buttons = offered.filter((one) => allowed[one]).map((one) => actionButton(one, task));
  return element("div.buttons", buttons);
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

/** Alarms that have merely passed may be acknowledged together; any other deserves a look. */
function showPassedButton(number) {
  const subject = plural(number, "ended alarm");
  const about = "These are data and process alarms that came and went. No failure is among them.";
  const onclick = () =>
    openDialog("passed", { subject, about, order: {}, query: selectionQuery() });
  fill(Object.assign(byId("all"), { hidden: !number, onclick }), `Acknowledge ${subject}`);
}

/** Say what came of an action, where that is more than was asked for. */
function outcomeOf(action, [episode], { by, note }) {
  if (action.endsWith("close")) return `${handling(episode)}. ${episode.verdict.outcome}`;
  const first = episode?.actions.findLast((one) => one.action === "acknowledged");
  if (action !== "acknowledge" || !first || first.by === by.trim()) return "";
  return `${first.by} had already acknowledged this alarm.${note.trim() && " Your note was added."}`;
}

function openDialog(action, { subject, about, order, query, values = {} }) {
  const [path, title, ...fields] = ACTIONS[action];
  const [dialog, draft] = [byId("action"), JSON.stringify(order)];
  const form = dialog.querySelector("form");
  const { by, note, cancel, confirm } = form.elements;
  form.reset();
  fill(form.querySelector("h2"), `${title}: ${subject}`);
  fill(form.querySelector("p"), about);
  fill(confirm, action === "describe" ? "Save" : title);
  for (const part of form.querySelectorAll("fieldset"))
    part.hidden = part.disabled = !fields.includes(part.dataset.field);
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  by.value = remembered.by ?? "";
  note.value = drafts.get(draft) ?? "";
  note.required = action === "note";
  form.onchange = () => {
    const trim = form.querySelector("[data-field=new_trim]");
    trim.hidden = trim.disabled = form.elements.verdict.value !== "repaired";
  };
  note.oninput = () => drafts.set(draft, note.value);
  cancel.onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    const given = Object.fromEntries(new FormData(form));
    // Only what was edited is sent, so that it undoes nobody else's edit.
    const edited = Object.keys(values).filter((name) => given[name] !== values[name]);
    const details = Object.fromEntries(edited.map((name) => [name, given[name]]));
    const flags = { new_trim: "new_trim" in given, correct: action === "reclose" };
    confirm.disabled = true;
    try {
      const episodes = await ask(path, query, { ...given, ...order, details, ...flags });
      remembered.by = given.by.trim();
      drafts.delete(draft);
      dialog.close();
      tell(outcomeOf(action, episodes, given));
      await refresh({ records: true });
    } catch (error) {
      const failure = (form.querySelector("output").value = `Not saved: ${error.message}`);
      if (!dialog.open) tell(failure);
    } finally {
      confirm.disabled = false;
    }
  };
  dialog.showModal();
  const first = form.querySelector("fieldset:enabled :is(input, select)") ?? note;
  (by.value ? first : by).focus();
}

function tell(text) {
  const dismiss = element("button", { onclick: () => tell("") }, "Dismiss");
  fill(byId("told"), text && element("div.title", element("p", text), dismiss));
}
