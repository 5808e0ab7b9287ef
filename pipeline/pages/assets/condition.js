// A valve's condition over months: a figure for each UTC day, its limit, and where it is heading.

const LIMIT = "#b3261e";
const LEAST_AHEAD = 60 * DAY; // of a projection that is shown, or as long as the record
const LONGEST_JOINED = 3 * DAY; // between two figures

const utcDay = (time) => new Date(time).toISOString().slice(0, 10);
const noon = (time) => +new Date(time) + DAY / 2;
const tenths = (value) => (Math.round(10 * value) / 10 + 0).toFixed(1);

/** Put each figure in the middle of its period, and break the lines where many are missing. */
function centred({ time, ...figures }, period) {
  const gap = (at) => time[at] - time[at - 1] > LONGEST_JOINED;
  const broken = (values, blank = () => NaN) =>
    values.flatMap((one, at) => (gap(at) ? [blank(at), one ?? NaN] : [one ?? NaN]));
  const middles = time.map((start) => start + period / 2);
  return {
    time: broken(middles, (at) => (middles[at - 1] + middles[at]) / 2),
    ...Object.fromEntries(Object.entries(figures).map(([name, one]) => [name, broken(one)])),
  };
}

function wholeTimeline(start, end, period, chosen) {
  const span = [start, end];
  return new Timeline({ span, views: [{ start, end }], kept: [span], period }, chosen);
}

class ConditionPlot extends TimePlot {
  constructor(course, repairs, timeline) {
    super(timeline, 150);
    this.course = course;
    const [plot, { last, signed, time, value, low, high, odd_witness }] = [this.plots[0], course];
    const points = (this.points.data = centred({ time, value, low, high, odd_witness }, DAY));
    // A quantity with two sides is drawn against the limit that it is nearer to.
    this.limit = (last.limit ?? NaN) * (signed && last.value < 0 ? -1 : 1);
    const band = areas(points.time, points.low, points.high);
    plot.patches({ ...band, fill_color: BAND, line_color: BAND, line_width: 2 });
    plot.hspan([0], { line_color: FAINT });
    const limits = signed ? [last.limit, -last.limit] : [last.limit];
    if (last.limit) plot.hspan(limits, { line_color: LIMIT, line_dash: "dotted", line_width: 1.5 });
    if (repairs.length) plot.vspan(repairs.map(Date.parse), { line_color: GREY, line_width: 2 });
    if (last.limit_at) this.project(plot, last);
    const line = { x: field("time"), y: field("value"), source: this.points, color: INK };
    plot.line({ ...line, line_width: 1.4 });
    plot.scatter({ ...line, size: 3 });
    const odd = (values) => values.filter((_, at) => points.odd_witness[at]);
    const rings = { x: odd(points.time), y: odd(points.value) };
    if (rings.x.length) plot.scatter({ ...rings, size: 8, line_color: INK, fill_color: null });
  }

  project(plot, { time, value, limit_at, limit_earliest, limit_latest }) {
    const fan = [time, limit_earliest, limit_latest].map(noon);
    const look = { fill_color: LIMIT, fill_alpha: 0.1, line_color: null };
    plot.patch({ x: fan, y: [value, this.limit, this.limit], ...look });
    plot.line({ x: [time, limit_at].map(noon), y: [value, this.limit], ...DASHED, color: LIMIT });
  }

  heading() {
    const { quantity, unit, last } = this.course;
    const dates = [last.limit_at, last.limit_earliest, last.limit_latest].map(utcDay);
    const outlook =
      Math.abs(last.value) >= Math.abs(this.limit)
        ? ", past its limit"
        : last.limit_at && `, at its limit about ${dates[0]} (90%: ${dates[1]} to ${dates[2]})`;
    return [
      capital(spaced(quantity)),
      element("span.quiet", ` (${unit})`),
      `: ${tenths(last.value)} on ${utcDay(last.time)}`,
      outlook,
    ];
  }

  frame({ low, high }) {
    return extent([...low, ...high, 0, this.limit], 0.1);
  }

  when(time) {
    return utcDay(time);
  }

  describe({ value, low, high, odd_witness }) {
    if (isNaN(value)) return ["no figure"];
    const interval = `90%: ${tenths(low)} to ${tenths(high)}`;
    return [tenths(value), interval, odd_witness && `${odd_witness} disagreed`];
  }
}

/** From the first figure to the latest projected date or repair. `chosen` remembers the zoom. */
function conditionTimeline({ courses, repairs }, chosen) {
  const start = Math.min(...courses.map(({ time }) => time[0]));
  const today = Math.max(...courses.map(({ time }) => time.at(-1)));
  const due = courses.map(({ last }) => last.limit_latest).filter(Boolean);
  const ahead = Math.max(today, ...[...due, ...repairs].map(Date.parse));
  const end = Math.min(ahead, today + Math.max(today - start, LEAST_AHEAD));
  return wholeTimeline(start, end, DAY, chosen);
}

function conditionTrends({ courses, repairs }, timeline, canvas) {
  const plots = courses.map((course) => new ConditionPlot(course, repairs, timeline));
  return [
    element("div.bar", element("h2", "Condition"), timeline.buttons()),
    element(
      "section.card.condition",
      key(
        ["line", "daily figure"],
        ["band", "90% interval"],
        ["limit", "limit"],
        courses.some(({ last }) => last.limit_at) && ["projected", "projection"],
        repairs.length && ["repair", "repair"],
        courses.some((one) => one.odd_witness.some(Boolean)) && ["ring", "a witness disagreed"],
      ),
      plots.map((plot) => plot.place(canvas)),
    ),
  ];
}

/** The slow evidence: the valve's condition, and what its witnesses say. */
function recordTrends(valve, chosen, canvas) {
  const timeline = valve.condition.courses.length && conditionTimeline(valve.condition, chosen);
  const parts = [
    timeline && conditionTrends(valve.condition, timeline, canvas),
    witnesses(valve, timeline, canvas),
  ];
  if (timeline) timeline.begin();
  return parts;
}
