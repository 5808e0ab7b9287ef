// Plots over time: the loop, and measured against expected with its bounds, alarms and score.

const REASONS = ["out of range", "warming up", "bad data", "unit off"];
const TOP_SCORE = 2;
const timePlot = (times, settings) =>
  newPlot({ x_range: times, x_axis_type: "datetime", ...settings });

function tagHeading(tag) {
  const about = [tag.name !== tag.label && tag.name, unitOf(tag)];
  return [tagTitle(tag), element("span.quiet", ` (${about.filter(Boolean).join(", ")})`)];
}

/** One tag's readings and the alarms. A subclass says what the dashed line is, and adds its own. */
class Trend {
  constructor(trace, valve, times, height) {
    Object.assign(this, { trace, valve, times });
    [this.points, this.band, this.peaks, this.lone, this.unjudged] = Array.from({ length: 5 }, () =>
      source(),
    );
    this.values = new Bokeh.Range1d();
    this.readout = element("span.quiet.small.readout");
    this.plots = [timePlot(times, { height, y_range: this.values, min_border_bottom: 3 })];
    this.drawValues(this.plots[0]);
    // A zoom tool sets the vertical range too, after the times.
    times.change.connect(() => queueMicrotask(() => this.rescale()));
  }

  place(canvas, reset) {
    const read = (event) => this.read(event);
    const leave = ({ pointerType }) => pointerType === "mouse" && fill(this.readout);
    for (const plot of this.plots) {
      plot.xgrids[0].ticker = timeAxis(plot.xaxes[0]);
      plot.xaxis.visible = plot === this.plots.at(-1);
    }
    return element(
      "div.trend",
      element("h3.title", element("span", this.heading()), this.readout),
      this.plots.map((plot) =>
        canvas.place(plot, {
          ...zoomable(plot, "width", reset),
          ...{ onpointermove: read, onpointerup: read, onpointerleave: leave },
        }),
      ),
    );
  }

  heading() {
    return tagHeading(this.trace.target);
  }

  drawValues(plot) {
    plot.yaxis.ticker = new Bokeh.BasicTicker({ desired_num_ticks: 4 });
    plot.extra_y_ranges = { share: new Bokeh.Range1d({ start: 0, end: 1 }) };
    const area = { xs: field("xs"), ys: field("ys"), line_color: null };
    plot.patches({ ...area, source: this.band, fill_color: BAND });
    plot.patches({
      ...area,
      source: this.peaks,
      fill_color: FAINT,
      fill_alpha: 0.8,
      line_color: FAINT,
      line_width: 0.6,
    });
    plot.quad({
      ...{ left: field("left"), right: field("right"), bottom: 0, top: field("share") },
      ...{ source: this.unjudged, y_range_name: "share", fill_color: null, line_color: null },
      ...{ hatch_pattern: "/", hatch_color: "#9aa1aa", hatch_scale: 11, hatch_weight: 0.6 },
    });
    const { span } = this.valve;
    // Failures are drawn last, over any other alarm.
    const episodes = this.valve.episodes.toSorted((a, b) => rankOf(b) - rankOf(a));
    const blamed = ({ latest }) => this.trace.signal && latest.signal === this.trace.signal;
    const alarms = source({
      left: episodes.map(({ raised }) => Date.parse(raised)),
      right: episodes.map(({ cleared }) => (cleared ? Date.parse(cleared) : span[1] + DAY)),
      colour: episodes.map(({ latest }) => colourOf(latest)),
      tint: episodes.map((episode) => (blamed(episode) ? 0.07 : 0)),
    });
    const marks = { source: alarms, y_range_name: "share", color: field("colour") };
    const during = { ...marks, left: field("left"), right: field("right"), top: 1, line_alpha: 0 };
    plot.quad({ ...during, bottom: 0, fill_alpha: field("tint") });
    plot.quad({ ...during, bottom: 0.975 });
    plot.segment({ ...marks, x0: field("left"), x1: field("left"), y0: 0, y1: 1, line_width: 1.5 });
    const line = { x: field("time"), source: this.points };
    plot.line({ ...line, y: field("expected"), color: GREY, line_dash: "7 3", line_width: 1.3 });
    plot.line({ ...line, y: field("measured"), color: INK, line_width: 1.2 });
    plot.scatter({ x: field("x"), y: field("y"), source: this.lone, color: INK, size: 4 });
  }

  traced(trace, view, deviations) {
    const { start, end } = this.valve.views[view];
    const finer = trace.finer[view];
    // A monitor may not have saved the present hour yet, which is no gap.
    const span = finer ? [start, end] : [this.valve.span[0], this.valve.span[1] - LIVE * HOUR];
    return traced(finer ?? trace.whole, this.valve.period, deviations, span, trace.sparse);
  }

  draw({ points, unjudged }) {
    const { time, measured } = points;
    const lone = [...time.keys()].filter(
      (at) => isNaN(measured[at - 1]) && isNaN(measured[at + 1]),
    );
    this.points.data = points;
    this.unjudged.data = unjudged;
    this.lone.data = { x: lone.map((at) => time[at]), y: lone.map((at) => measured[at]) };
    this.band.data = areas(time, points.low, points.high);
    this.peaks.data = areas(time, points.least, points.most);
    this.rescale();
  }

  /** Fit the vertical range to what is in view. Far bounds and rare spikes may leave the frame. */
  rescale() {
    const { time, ...points } = this.points.data;
    // The neighbours count, so that a view between two points still shows its line.
    const inView = (_, at) =>
      (time[at + 1] ?? time[at]) >= this.times.start &&
      (time[at - 1] ?? time[at]) <= this.times.end;
    const seen = (name) => points[name].filter(inView);
    const values = ["measured", "expected"].flatMap(seen);
    if (!values.some(Number.isFinite)) return;
    const shares = { low: 0.5, high: 0.5, least: 0.005, most: 0.995 };
    const bounds = Object.entries(shares).map(([name, share]) => quantile(seen(name), share));
    this.values.setv(extent([...values, ...bounds], 0.1, this.trace.target.step));
  }

  read({ clientX, currentTarget }) {
    const [box, points] = [currentTarget.getBoundingClientRect(), this.points.data];
    const share = (clientX - box.left - AXIS_WIDTH) / (box.width - AXIS_WIDTH - 5);
    const time = this.times.start + share * (this.times.end - this.times.start);
    const away = (at) => Math.abs(points.time[at] - time);
    const at = [...points.time.keys()].reduce(
      (best, one) => (away(one) < away(best) ? one : best),
      0,
    );
    const point = Object.fromEntries(TRACES.map((name) => [name, points[name][at]]));
    const parts = this.describe(point, (name) => quantity(point[name], this.trace.target));
    fill(this.readout, [instant(point.time ?? time), ...parts].filter(Boolean).join(" · "));
  }
}

/** The command, or the pv with its setpoint as the dashed line. */
class LoopTrend extends Trend {
  constructor(trace, setpoint, valve, times) {
    super(trace, valve, times, 145);
    this.setpoint = setpoint;
  }

  heading() {
    return [super.heading(), this.setpoint && ", with its setpoint dashed"];
  }

  show(view) {
    const own = this.traced(this.trace, view);
    const { time = [], measured } = this.setpoint ? this.traced(this.setpoint, view).points : {};
    const wanted = new Map(time.map((one, at) => [one, measured[at]]));
    own.points.expected = own.points.time.map((one) => wanted.get(one) ?? NaN);
    this.draw(own);
  }

  describe({ measured }, value) {
    if (isNaN(measured)) return ["no usable readings"];
    return [value("measured"), this.setpoint && `setpoint ${value("expected")}`];
  }
}

class RelationTrend extends Trend {
  constructor(relation, valve, times) {
    super(relation, valve, times, 165);
    this.scores = source();
    const y_range = new Bokeh.Range1d({ start: 0, end: TOP_SCORE });
    const strip = timePlot(times, { height: 70, y_range });
    strip.yaxis.ticker = new Bokeh.FixedTicker({ ticks: [1] });
    strip.yaxis.major_label_overrides = new Map([[1, "score 1"]]);
    strip.patches({ xs: field("xs"), ys: field("ys"), source: this.scores, color: FAINT });
    strip.hspan([1], { line_color: INK, line_dash: "dotted" });
    this.plots.push(strip);
  }

  heading() {
    return [super.heading(), `, against ${this.trace.against}`];
  }

  show(view, deviations) {
    const own = this.traced(this.trace, view, deviations);
    const { time, score } = own.points;
    const capped = score.map((one) => Math.min(one, TOP_SCORE));
    this.scores.data = areas(
      time,
      time.map(() => 0),
      capped,
    );
    this.draw(own);
  }

  describe({ measured, expected, reason, unjudged, score }, value) {
    const read = !isNaN(measured) && `measured ${value("measured")}`;
    if (isNaN(expected) && !unjudged) return [read, "this comparison does not apply here"];
    if (isNaN(expected)) return [read, `not judged: ${REASONS[reason] ?? "no usable readings"}`];
    const bounds = `bounds ${value("low")} to ${value("high")}`;
    return [read, `expected ${value("expected")}`, bounds, `score ${figure(score, 3)}`];
  }
}

function loopTrends(valve, times) {
  const [command, position, pv, setpoint] = ["command", "position", "pv", "setpoint"].map((role) =>
    valve.loop.find(
      ({ target, whole }) => target.role === role && whole.measured.some(Number.isFinite),
    ),
  );
  return [
    pv && new LoopTrend(pv, setpoint, valve, times),
    (command ?? position) && new LoopTrend(command ?? position, null, valve, times),
  ].filter(Boolean);
}

/** Zooming for a finger or a keyboard. */
function zoomButtons(times) {
  const button = (sign, ariaLabel, shift, scale) => {
    const onclick = () => {
      const [middle, half] = [(times.start + times.end) / 2, (times.end - times.start) / 2];
      times.setv({ start: middle + (shift - scale) * half, end: middle + (shift + scale) * half });
    };
    return element("button", { ariaLabel, title: ariaLabel, onclick }, sign);
  };
  return element(
    "div.buttons",
    button("‹", "Earlier", -1, 1),
    button("+", "Zoom in", 0, 0.5),
    button("−", "Zoom out", 0, 2),
    button("›", "Later", 1, 1),
  );
}

/** `chosen` remembers the view, the zoom, and whether deviations are shown. */
function trends(valve, chosen, canvas) {
  const times = new Bokeh.Range1d();
  const legend = element("div");
  const failure = valve.episodes.find(({ latest }) => latest.kind === "failure");
  legend.style.setProperty("--alarm", colourOf(failure?.latest ?? { kind: "failure" }));
  const raised = (kind) => valve.episodes.some(({ latest }) => latest.kind === kind);
  const reset = () => {
    const { start, end } = valve.views[chosen.view];
    times.setv({ start, end: end + valve.period });
    chosen.zoom = null;
  };
  const show = (change) => {
    Object.assign(chosen, change);
    for (const trend of [...loop, ...relations]) trend.show(chosen.view, chosen.deviations);
    if ("view" in change) reset();
    const extremes = chosen.deviations ? "± 2 standard deviations" : "lowest to highest";
    fill(
      legend,
      key(
        ["line", "measured"],
        ["peaks", extremes],
        ["dashed", "expected"],
        ["band", "bounds"],
        failure && ["alarm", "valve alarm"],
        raised("process") && ["upset", "process alarm"],
        raised("data") && ["outage", "data alarm"],
        ["hatched", "not judged"],
      ),
    );
  };
  const loop = loopTrends(valve, times);
  const relations = valve.relations.map((relation) => new RelationTrend(relation, valve, times));
  const { zoom } = chosen;
  show({ view: chosen.view });
  times.change.connect(() => (chosen.zoom = { start: times.start, end: times.end }));
  if (zoom) times.setv(zoom);
  const placed = (some) => some.map((trend) => trend.place(canvas, reset));
  const labels = valve.views.map(({ label, time }) =>
    time ? `${label} ${shortMoment(time)}` : label,
  );
  return [
    element(
      "div.bar",
      element("h2", loop.length ? "The loop" : "Trends"),
      choices(labels, chosen.view, (view) => show({ view })),
      zoomButtons(times),
    ),
    loop.length && element("section.card.loop", placed(loop)),
    element(
      "div.bar",
      element("h2", "Measured against expected"),
      choices(["Values", "Deviations"], +chosen.deviations, (index) =>
        show({ deviations: index === 1 }),
      ),
    ),
    element(
      "section.card.relations",
      legend,
      placed(relations),
      element(
        "p.quiet.small",
        element("span.mouse", "Drag to zoom, and double-click to go back. "),
        "A score above 1 raises an alarm: a small deviation reaches it by lasting, even within the bounds.",
        valve.relations.some(({ gated }) => gated) &&
          " Some comparisons apply only at some openings, and have no bounds elsewhere.",
        valve.unused.map(
          ({ target, against }) => ` ${tagTitle(target)} was never compared with ${against}.`,
        ),
      ),
    ),
  ];
}
