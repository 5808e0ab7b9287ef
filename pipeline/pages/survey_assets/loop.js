// One loop's pictures: pv and setpoint, command and position, and pv against command.

const MOST_DOTS = 250; // in view, for each sample to get its own
const LOOKS = {
  command: ["command", { color: "#1665c1" }],
  position: ["position", { color: "#d9730d" }],
  setpoint: ["dashed", DASHED],
};
const lookOf = (role) => LOOKS[role] ?? ["line", { color: INK }];
const titleOf = (role, units) => (units[role] ? `${role} (${units[role]})` : role);

/** A range for the values that a few spikes do not flatten. */
function frameOf(values) {
  const [low, high] = [quantile(values, 0.005), quantile(values, 0.995)];
  const near = (value) => Math.abs(value - (low + high) / 2) <= 2 * (high - low);
  return extent(high > low ? values.filter(near) : values);
}

/** The samples of one or two roles that share a scale. */
class SampleTrend extends TimePlot {
  dots = source();

  constructor(roles, { series, manual, units }, timeline) {
    super(timeline, 210);
    Object.assign(this, { roles, units });
    this.points.data = series;
    for (const role of roles) {
      const [at, look] = [{ x: field("time"), y: field(role) }, lookOf(role)[1]];
      this.plots[0].line({ ...at, source: this.points, ...look });
      if (role !== "setpoint") this.plots[0].scatter({ ...at, source: this.dots, size: 4, ...look });
    }
    this.shade(manual, 1, { fill_color: FAINT, fill_alpha: 0.3, level: "underlay" });
  }

  heading() {
    return key(...this.roles.map((role) => [lookOf(role)[0], titleOf(role, this.units)]));
  }

  follow() {
    const seen = this.timeline.inView(this.points.data);
    const none = Object.fromEntries(Object.keys(seen).map((role) => [role, []]));
    this.dots.data = seen.time.length <= MOST_DOTS ? seen : none;
    super.follow();
  }

  frame(seen) {
    return frameOf(this.roles.flatMap((role) => seen[role]));
  }

  describe(point) {
    return this.roles.map((role) => `${role} ${figure(point[role])}`);
  }
}

/** One role against another, for the time in view. */
function lapsCard(drive, answer, { series, units }, timeline) {
  const [across, up, path] = [new Bokeh.Range1d(), new Bokeh.Range1d(), source()];
  const plot = newPlot({ height: 400, x_range: across, y_range: up });
  const lap = { x: field("x"), y: field("y"), source: path };
  const joins = plot.line({ ...lap, line_color: GREY, line_alpha: 0.6 });
  plot.scatter({ ...lap, size: 3, color: INK, alpha: 0.45 });
  timeline.followers.push(() => {
    const { [drive]: x, [answer]: y } = timeline.inView(series);
    path.data = { x, y };
    joins.visible = timeline.hasEverySample();
    across.setv(frameOf(x));
    up.setv(frameOf(y));
  });
  return element(
    "section.card",
    { id: "laps" },
    element("h2", `${titleOf(answer, units)} against ${titleOf(drive, units)}`),
    element("p.quiet.small", "For the time in view. In a fast loop, stiction draws a box."),
    canvas.place(plot),
  );
}

function timelineOf({ details }, { series: { time }, period, whole }) {
  const span = [time[0], time.at(-1)];
  const view = (label, [start, end]) => ({ label, start: +new Date(start), end: +new Date(end) });
  const views = details.length
    ? details.map(({ name, start, end }) => view(`Evidence: ${name}`, [start, end]))
    : [view("Last samples", whole[0])];
  views.push(view("Whole period", span));
  const thinned = "Only the highest and lowest samples of each stretch are shown";
  return new Timeline({ span, views, kept: whole, period, thinned }, { view: 0 });
}

function picturesOf(valve, loop) {
  const timeline = timelineOf(valve, loop);
  const has = (role) => role in loop.series;
  const drive = has("command") ? "command" : "position";
  const answer = ["pv", "flow", "position"].find((role) => has(role) && role !== drive);
  const trends = [["pv", "setpoint"], ["command", "position"], ["flow"]]
    .map((roles) => (has("pv") || roles[0] !== "flow" ? roles : ["flow", "setpoint"]))
    .map((roles) => roles.filter(has))
    .filter((roles) => roles.length && roles[0] !== "setpoint")
    .map((roles) => new SampleTrend(roles, loop, timeline));
  const cards = [
    element(
      "section.card",
      { id: "trends" },
      key(loop.manual.length && ["peaks", "out of automatic"], timeline.legend()),
      trends.map((trend) => trend.place(canvas)),
      timeline.footnote(),
    ),
    answer && lapsCard(drive, answer, loop, timeline),
  ];
  timeline.begin();
  return [
    element("div.bar", element("h2", "The loop"), timeline.controls()),
    element("div.pictures", cards),
  ];
}
