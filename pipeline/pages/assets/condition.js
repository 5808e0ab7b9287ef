// A valve's condition over months: a figure for each UTC day, its limit, and where it is heading.

const LIMIT = "#b3261e";

const tenths = (value) => (Math.round(10 * value) / 10 + 0).toFixed(1);

/** Bokeh breaks a line at NaN, which JSON cannot hold. */
const gapped = (columns) =>
  Object.fromEntries(
    Object.entries(columns).map(([name, values]) => [name, values.map((one) => one ?? NaN)]),
  );

function wholeTimeline(span, period, chosen) {
  const [start, end] = span;
  return new Timeline({ span, views: [{ start, end }], kept: [span], period }, chosen);
}

class ConditionPlot extends TimePlot {
  constructor(course, repairs, timeline) {
    super(timeline, 150);
    this.course = course;
    const [plot, { limits, projection, fan }] = [this.plots[0], course];
    const points = (this.points.data = gapped(course.points));
    const band = areas(points.time, points.low, points.high);
    plot.patches({ ...band, fill_color: BAND, line_color: BAND, line_width: 2 });
    plot.hspan([0], { line_color: FAINT });
    if (limits.length) plot.hspan(limits, { line_color: LIMIT, line_dash: "2 3", line_width: 1.5 });
    if (repairs.length) plot.vspan(repairs, { line_color: GREY, line_width: 2 });
    if (fan) plot.patch({ ...fan, fill_color: LIMIT, fill_alpha: 0.1, line_color: null });
    if (projection) plot.line({ ...projection, ...DASHED, color: LIMIT });
    const line = { x: field("time"), y: field("value"), source: this.points, color: INK };
    plot.line({ ...line, line_width: 1.4 });
    plot.scatter({ ...line, size: 3 });
    const odd = (values) => values.filter((_, at) => points.odd_witness[at]);
    const rings = { x: odd(points.time), y: odd(points.value) };
    if (rings.x.length) plot.scatter({ ...rings, size: 8, line_color: INK, fill_color: null });
  }

  heading() {
    const { title, unit, caption } = this.course;
    return [`${title}: ${caption}`, element("span.quiet.small.unit", unit)];
  }

  frame({ low, high }) {
    return extent([...low, ...high, 0, this.course.limits[0]], 0.1);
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

function conditionPlots({ courses, repairs }, timeline, canvas) {
  const doubted = courses.some(({ points }) => points.odd_witness.some(Boolean));
  return [
    key(
      ["line", "daily figure"],
      ["band", "90% interval"],
      ["limit", "limit"],
      courses.some(({ projection }) => projection) && ["projected", "projection"],
      repairs.length && ["repair", `repaired ${repairs.map(day).join(", ")}`],
      doubted && ["ring", "a witness disagreed"],
    ),
    courses.map((course) => new ConditionPlot(course, repairs, timeline).place(canvas)),
  ];
}

function conditionTrends(condition, timeline, canvas) {
  return [
    element("div.bar", element("h2", "Condition"), timeline.buttons()),
    element("section.card.condition", conditionPlots(condition, timeline, canvas)),
  ];
}

/** The slow evidence: the valve's condition, and what its witnesses say. `chosen` keeps the zoom. */
function recordTrends(valve, chosen, canvas) {
  const { condition } = valve;
  const timeline = condition.courses.length && wholeTimeline(condition.span, DAY, chosen);
  const parts = [
    timeline && conditionTrends(condition, timeline, canvas),
    witnesses(valve, timeline, canvas),
  ];
  if (timeline) timeline.begin();
  return parts;
}
