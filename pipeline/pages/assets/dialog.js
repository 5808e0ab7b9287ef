// The dialog in which an action is signed and sent.

const drafts = new Map(); // notes that were typed and not saved, by their dialog
let lastSeen = 0; // the number of the last action that the page has shown
let inDialog = null; // a save may outlast its dialog, and must leave the next one alone

/** Say what came of an action, where that is more than was asked for. */
const outcomeOf = ([episode], { verdict }) =>
  verdict && joined([handling(episode), episode.verdict.outcome], ". ");

/** Set the form for an action, with its `values`. Those that are `locked` cannot be changed. */
function prepare(form, action, { subject, about, values = {}, locked = [] }) {
  const [, title, ...fields] = ACTIONS[action];
  form.reset();
  fill(form.querySelector("h2"), `${title}: ${subject}`);
  fill(form.querySelector("p"), about);
  fill(byId("meanwhile"));
  fill(byId("own-zone"), zoneName());
  for (const [name, value] of Object.entries(values))
    form.elements[name][value === true ? "checked" : "value"] = value;
  form.elements.at.value = instant(values.at ?? Date.now()).slice(0, 16);
  form.elements.by.value = remembered.by ?? "";
  form.elements.note.required = action === "note";
  form.onchange = () => {
    const repaired = form.elements.verdict.value === "repaired";
    for (const part of form.querySelectorAll("fieldset")) {
      const { field, ofRepair } = part.dataset;
      part.hidden = ofRepair === undefined ? !fields.includes(field) : !repaired;
      part.disabled = part.hidden || locked.includes(field);
    }
  };
  form.onchange();
}

/** Only what was edited is sent, so that it undoes nobody else's edit, and now stays now. */
function orderFrom(form, before, { order, values = {} }) {
  const given = Object.fromEntries(new FormData(form));
  const edited = (name) => name in given && given[name] !== before[name];
  return {
    ...given,
    ...order,
    details: Object.fromEntries(DETAILS.filter(edited).map((name) => [name, given[name]])),
    at: edited("at") ? fromClock(given.at) : values.at,
    new_trim: "new_trim" in given,
  };
}

function openDialog(action, task) {
  const [path, title] = ACTIONS[action];
  const [dialog, draft] = [byId("action"), JSON.stringify([action, task.order])];
  const form = dialog.querySelector("form");
  const { by, note, at, cancel, confirm, failure } = form.elements;
  const label = action === "describe" ? "Save" : title;
  const mine = (inDialog = { seen: lastSeen, label });
  const isMine = () => inDialog === mine && dialog.open;
  const saving = (busy) => {
    form.ariaBusy = confirm.disabled = cancel.disabled = busy;
    fill(confirm, busy ? "Saving…" : mine.label);
  };
  prepare(form, action, task);
  saving(false);
  const before = { ...task.values, at: at.value };
  note.value = drafts.get(draft) ?? "";
  note.oninput = () => drafts.set(draft, note.value);
  cancel.onclick = () => (drafts.delete(draft), dialog.close());

  const refused = ({ message, news, seen }) => {
    if (!isMine()) return tell(`Not saved. ${title}, ${task.subject}: ${message}`);
    failure.value = `Not saved: ${message}`;
    if (news) {
      Object.assign(mine, { seen, label: `${label} anyway` });
      byId("meanwhile").append(...news.map(loggedAction));
      refresh();
    }
    confirm.scrollIntoView({ block: "nearest" });
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const order = { ...orderFrom(form, before, task), seen: mine.seen };
    failure.value = "";
    saving(true);
    try {
      const episodes = await ask(path, {}, order);
      remembered.by = order.by.trim();
      drafts.delete(draft);
      // The page must show this action before the next is begun.
      await refresh().catch(reportError);
      if (isMine()) dialog.close();
      tell(outcomeOf(episodes, order));
    } catch (error) {
      refused(error);
    }
    if (inDialog === mine) saving(false);
  };
  dialog.showModal();
  const first = form.querySelector("fieldset:enabled :is(input, select)") ?? note;
  (by.value ? (form.querySelector("[type=radio]:checked") ?? first) : by).focus();
}

function tell(text) {
  const dismiss = element("button", { onclick: () => tell("") }, "Dismiss");
  fill(byId("told"), text && element("div.title", element("p", text), dismiss));
}
