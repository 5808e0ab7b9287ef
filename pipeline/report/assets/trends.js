// Measured against expected over time, with bounds, alarms and the periods that were not judged.

const REASONS = ["out of range", "warming up", "bad data", "unit off"];
const TOP_SCORE = 2;

function timeAxis() {
  const [days, clock] = ["%d %b", "%H:%M"];
  const seconds = "%H:%M:%S";
  return new Bokeh.DatetimeTickFormatter({
    ...{ seconds, minsec: seconds, minutes: clock, hourmin: clock, hours: `${days} ${clock}` },
    ...{ days, months: "%b %Y" },
  });
}

class Trend {
  constructor(relation, valve, times, reset, canvas) {
    Object.assign(this, { relation, valve, times });
    [this.points, this.unjudged, this.band, this.peaks, this.scores, this.lone] = Array.from(
      { length: 6 },
      () => source(),
    );
    this.values = new Bokeh.Range1d();
    this.readout = element("span.quiet.small");
    const shared = { x_range: times, x_axis_type: "datetime" };
    const plot = newPlot({ ...shared, height: 165, y_range: this.values, min_border_bottom: 3 });
    const strip = newPlot({
      ...shared,
      height: 70,
      y_range: new Bokeh.Range1d({ start: 0, end: TOP_SCORE }),
    });
    this.drawValues(plot);
    this.drawScore(strip);
    const { name, label, unit } = relation.target;
    const about = [name !== label && name, unit].filter(Boolean).join(", ");
    this.element = element(
      "div.trend",
      element(
        "h3.title",
        element("span", tagTitle(relation.target), about && element("span.quiet", ` (${about})`)),
        this.readout,
      ),
      [plot, strip].map((one) =>
        canvas.place(one, {
          ...zoomable(one, "width", reset),
          onpointermove: (event) => this.read(event),
          onpointerleave: () => fill(this.readout),
        }),
      ),
    );
    times.change.connect(() => this.rescale());
  }

  drawValues(plot) {
    plot.xaxis.visible = false;
    plot.yaxis.ticker = new Bokeh.BasicTicker({ desired_num_ticks: 4 });
    plot.extra_y_ranges = { share: new Bokeh.Range1d({ start: 0, end: 1 }) };
    const area = { xs: field("xs"), ys: field("ys"), line_color: null };
    plot.patches({ ...area, source: this.band, fill_color: BAND });
    plot.patches({ ...area, source: this.peaks, fill_color: FAINT, fill_alpha: 0.8 });
    plot.quad({
      ...{ left: field("left"), right: field("right"), bottom: 0, top: field("share") },
      ...{ source: this.unjudged, y_range_name: "share", fill_color: null, line_color: null },
      ...{ hatch_pattern: "/", hatch_color: "#9aa1aa", hatch_scale: 11, hatch_weight: 0.6 },
    });
    const alarms = source({
      left: this.valve.episodes.map(({ raised }) => Date.parse(raised)),
      right: this.valve.episodes.map(({ cleared }) =>
        cleared ? Date.parse(cleared) : this.valve.span[1] + DAY,
      ),
      colour: this.valve.episodes.map(({ verdict }) => colourOf(verdict)),
      tint: this.valve.episodes.map(({ verdict }) =>
        verdict.signal === this.relation.target.label ? 0.07 : 0,
      ),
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

  drawScore(strip) {
    strip.xaxis.formatter = timeAxis();
    strip.xaxis.ticker = new Bokeh.DatetimeTicker({ desired_num_ticks: 9 });
    strip.yaxis.ticker = new Bokeh.FixedTicker({ ticks: [1] });
    strip.yaxis.major_label_overrides = new Map([[1, "score 1"]]);
    strip.patches({ xs: field("xs"), ys: field("ys"), source: this.scores, color: FAINT });
    strip.hspan([1], { line_color: INK, line_dash: "dotted" });
  }

  show(view, deviations) {
    const { start, end } = this.valve.views[view];
    const finer = this.relation.finer[view];
    const span = finer ? [start, end] : this.valve.span;
    const { points, unjudged } = traced(
      finer ?? this.relation.whole,
      this.valve.period,
      deviations,
      span,
    );
    const { time, measured } = points;
    const lone = [...time.keys()].filter(
      (at) => isNaN(measured[at - 1]) && isNaN(measured[at + 1]),
    );
    this.points.data = points;
    this.unjudged.data = unjudged;
    this.lone.data = { x: lone.map((at) => time[at]), y: lone.map((at) => measured[at]) };
    this.band.data = areas(time, points.low, points.high);
    this.peaks.data = areas(time, points.least, points.most);
    this.scores.data = areas(
      time,
      time.map(() => 0),
      points.score.map((score) => Math.min(score, TOP_SCORE)),
    );
    this.rescale();
  }

  /** Fit the vertical range to what is in view. Bounds far from the data may leave the frame. */
  rescale() {
    const points = this.points.data;
    const seen = (name) =>
      points[name].filter(
        (_, at) => points.time[at] >= this.times.start && points.time[at] <= this.times.end,
      );
    const values = ["least", "most", "expected"].flatMap(seen);
    if (!values.some(Number.isFinite)) return;
    this.values.setv(
      extent([...values, quantile(seen("low"), 0.5), quantile(seen("high"), 0.5)], 0.1),
    );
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
    const value = (name) => figure(points[name][at]);
    const parts = isNaN(points.measured[at])
      ? [`not judged: ${REASONS[points.reason[at]] ?? "no usable readings"}`]
      : [
          `measured ${value("measured")}`,
          `expected ${value("expected")}`,
          `bounds ${value("low")} to ${value("high")}`,
          `score ${value("score")}`,
        ];
    fill(this.readout, [instant(points.time[at]), ...parts].join(" · "));
  }
}

/** `chosen` remembers the view, and whether deviations are shown. */
function trends(valve, chosen, canvas) {
  const times = new Bokeh.Range1d();
  const legend = element("div");
  const latest = valve.episodes.find(({ verdict }) => verdict.kind === "failure");
  legend.style.setProperty("--alarm", colourOf(latest?.verdict ?? {}));
  const reset = () => {
    const { start, end } = valve.views[chosen.view];
    times.setv({ start, end: end + valve.period });
  };
  const show = (change) => {
    Object.assign(chosen, change);
    for (const trend of all) trend.show(chosen.view, chosen.deviations);
    if ("view" in change) reset();
    const extremes = chosen.deviations ? "± 2 standard deviations" : "lowest to highest";
    fill(
      legend,
      key(
        ["line", "measured"],
        ["peaks", extremes],
        ["dashed", "expected"],
        ["band", "bounds"],
        ["alarm", "valve alarm"],
        ["outage", "data alarm"],
        ["hatched", "not judged"],
      ),
    );
  };
  const all = valve.relations.map((relation) => new Trend(relation, valve, times, reset, canvas));
  show({ view: chosen.view });
  return [
    element(
      "div.bar",
      element("h2", "Measured against expected"),
      choices(
        valve.views.map((view) => view.label),
        chosen.view,
        (view) => show({ view }),
      ),
      choices(["Values", "Deviations"], +chosen.deviations, (index) =>
        show({ deviations: index === 1 }),
      ),
    ),
    element(
      "section.card",
      legend,
      all.map((trend) => trend.element),
      element(
        "p.quiet.small",
        "Drag to zoom, and double-click to go back. A score above 1 raises an alarm: a small deviation reaches it by lasting, even within the bounds.",
      ),
    ),
  ];
}
