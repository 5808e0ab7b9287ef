// Times in the viewer's zone, or in UTC if the viewer prefers.

const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];
const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** What this browser remembers between visits; nothing, where it forbids storage. */
const remembered = (() => {
  try {
    return localStorage ?? {};
  } catch {
    return {};
  }
})();

const FIXED_ZONE = document.documentElement.dataset.zone;
const zoneName = () => FIXED_ZONE ?? (remembered.zone === "UTC" ? "UTC" : OWN_ZONE);
const zoneOffset = (time) =>
  zoneName() === "UTC" ? 0 : -new Date(time).getTimezoneOffset() * MINUTE;

/** The date whose UTC fields are what a clock in the zone reads. */
const onClock = (time) => new Date(+new Date(time) + zoneOffset(time));
/** The time at which a clock in the zone reads this, such as 2025-03-04T09:00. */
const fromClock = (text) => new Date(zoneName() === "UTC" ? `${text}Z` : text).toISOString();
const instant = (time) => onClock(time).toISOString().slice(0, 19).replace("T", " ");
const moment = (time) => instant(time).slice(0, 16);
const day = (time) => instant(time).slice(0, 10);
// The days of the record, and the dates projected from them, are the same in every zone.
const utcDay = (time) => new Date(time).toISOString().slice(0, 10);
const shortUtcDay = (time) => new Date(time).toUTCString().slice(5, 11);
const shortDay = (time) => shortUtcDay(onClock(time));
const shortMoment = (time) => `${shortDay(time)} ${moment(time).slice(11)}`;

function duration(length) {
  const units = [
    [DAY, "d"],
    [HOUR, "h"],
    [MINUTE, "min"],
  ];
  const [unit, name] = units.find(([size]) => length >= 2 * size) ?? [1000, "s"];
  return `${Math.round(length / unit)} ${name}`;
}

const lasting = (from, to) => duration(Math.max(new Date(to) - new Date(from), 0));

/** Names the zone that the page's times are in, and calls `redraw` when it is changed. */
function zoneSwitch(redraw) {
  const zones = [...new Set([OWN_ZONE, "UTC"])];
  const option = (value) => element("option", { value, selected: value === zoneName() }, value);
  const onchange = ({ target }) => ((remembered.zone = target.value), redraw());
  return element(
    "label.zone",
    "Times in ",
    zones.length > 1 ? element("select", { onchange }, zones.map(option)) : OWN_ZONE,
  );
}

/** Give a plot's time axis round ticks and labels in the zone. The data keeps its true times. */
function timeAxis(axis, ticks = innerWidth < 600 ? 3 : 7) {
  const gap = innerWidth < 600 ? "\n" : " "; // on a phone, labels of one line would touch
  const [days, clock, seconds] = ["%d %b", "%H:%M", "%H:%M:%S"];
  const formatter = new Bokeh.DatetimeTickFormatter({
    ...{ seconds, minsec: seconds, minutes: clock, hourmin: clock, hours: days + gap + clock },
    ...{ days, months: "%b %Y" },
  });
  const ticker = new Bokeh.DatetimeTicker({ desired_num_ticks: ticks });
  const [format, place] = [formatter.doFormat.bind(formatter), ticker.get_ticks.bind(ticker)];
  const shifted = (time) => time + zoneOffset(time);
  formatter.doFormat = (times, ...rest) => format(times.map(shifted), ...rest);
  ticker.get_ticks = (low, high, ...rest) => {
    const { major } = place(shifted(low), shifted(high), ...rest);
    return { major: major.map((time) => time - zoneOffset(time - zoneOffset(time))), minor: [] };
  };
  axis.setv({ formatter, ticker });
  return ticker;
}
