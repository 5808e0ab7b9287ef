// A valve's condition over months: a figure for each UTC day, its limit, and where it is heading.

const LIMIT = "#b3261e";
const LEAST_AHEAD = 60 * DAY; // of a projection that is shown, or as long as the record
const LONGEST_JOINED = 3 * DAY; // between two figures
const ODD_DAYS = 14; // after which a witness that has agreed again is not named

const utcDay = (time) => new Date(time).toISOString().slice(0, 10);
const noon = (time) => +new Date(time) + DAY / 2;
const tenths = (value) => (Math.round(10 * value) / 10 + 0).toFixed(1);

class ConditionPlot extends TimePlot {
  constructor(course, repairs, timeline) {
    super(timeline, 150);
    this.course = course;
    const [plot, { last, signed }] = [this.plots[0], course];
    const points = (this.points.data = this.broken(course));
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

  /** Give the columns, with a break wherever days are missing. */
  broken({ time, value, low, high, odd_witness }) {
    const gap = (at) => time[at] - time[at - 1] > LONGEST_JOINED;
    const column = (values, blank) =>
      values.flatMap((one, at) => (gap(at) ? [blank(at), one] : [one]));
    const [figures, lows, highs] = [value, low, high].map((one) => column(one, () => NaN));
    return {
      time: column(time.map(noon), (at) => (noon(time[at - 1]) + noon(time[at])) / 2),
      ...{ value: figures, low: lows, high: highs, odd_witness: column(odd_witness, () => null) },
    };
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

function oddWitnesses({ time, odd_witness }) {
  const lately = odd_witness.slice(-ODD_DAYS);
  return [...new Set(lately.filter(Boolean))].map((tag) => {
    const days = plural(lately.filter((one) => one === tag).length, "day");
    const last = utcDay(time[odd_witness.lastIndexOf(tag)]);
    const text = ` disagreed with this valve's other witnesses on ${days} lately, last on ${last}.`;
    return element("p.small", element("b", tag), text, " If that lasts, check its instrument.");
  });
}

/** `chosen` remembers the zoom. */
function conditionTrends({ courses, repairs }, chosen, canvas) {
  const start = Math.min(...courses.map(({ time }) => time[0]));
  const today = Math.max(...courses.map(({ time }) => time.at(-1)));
  const due = courses.map(({ last }) => last.limit_latest).filter(Boolean);
  const ahead = Math.max(today, ...[...due, ...repairs].map(Date.parse));
  const end = Math.min(ahead, today + Math.max(today - start, LEAST_AHEAD));
  const span = [start, end];
  const timeline = new Timeline({ span, views: [{ start, end }], kept: [span], period: DAY }, chosen);
  const plots = courses.map((course) => new ConditionPlot(course, repairs, timeline));
  timeline.begin();
  const about = "A figure for each day, against its baseline.";
  return [
    element("div.bar", element("h2", "Condition"), element("span.quiet.small", about)),
    element(
      "section.card.condition",
      key(
        ["line", "daily figure"],
        ["band", "90% interval"],
        ["limit", "limit"],
        due.length && ["projected", "projection"],
        repairs.length && ["repair", "repair"],
        courses.some((one) => one.odd_witness.some(Boolean)) && ["ring", "a witness disagreed"],
      ),
      plots.map((plot) => plot.place(canvas)),
      courses.map(oddWitnesses),
    ),
  ];
}
