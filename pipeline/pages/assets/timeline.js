// The plot over time that every page uses, and the time that a valve's plots have in view.

const FEWEST_SAMPLES = 4; // in view
const MOST_NAMED_SPANS = 3;

class Timeline {
  followers = []; // called whenever the time in view changes

  /**
   * `span` holds all the data, and every sample is `kept` in some spans of it. `thinned` says what
   * is drawn elsewhere. `chosen` remembers the view and the zoom.
   */
  constructor({ span: [first, last], views, kept, period, thinned }, chosen) {
    Object.assign(this, { span: [first, last + period], views, kept, period, thinned, chosen });
    const min_interval = Math.min(FEWEST_SAMPLES * period, last + period - first);
    this.times = new Bokeh.Range1d({ bounds: this.span, min_interval });
    this.detail = element("p.quiet.small.detail");
    // A zoom tool sets the vertical range too, after the times.
    this.times.change.connect(() => queueMicrotask(() => this.follow()));
  }

  /** Call once its plots are made. */
  begin() {
    if (this.chosen.zoom) this.move(...this.chosen.zoom);
    else this.unzoom();
    this.follow();
  }

  viewed() {
    const { start, end } = this.views[this.chosen.view];
    return [start, end + this.period];
  }

  unzoom() {
    this.move(...this.viewed());
  }

  /** Show a period, or the nearest that has data. */
  move(from, to) {
    const [first, last] = this.span;
    const width = Math.min(Math.max(to - from, this.times.min_interval), last - first);
    const start = Math.min(Math.max((from + to - width) / 2, first), last - width);
    this.times.setv({ start, end: start + width });
  }

  follow() {
    const { start, end } = this.times;
    // A view of the latest readings moves on with them, unless it is zoomed.
    this.chosen.zoom = `${[start, end]}` === `${this.viewed()}` ? null : [start, end];
    for (const follow of this.followers) follow();
    fill(this.detail, this.detailText());
  }

  hasEverySample([start, end] = [this.times.start, this.times.end]) {
    const slack = 2 * this.period;
    return this.kept.some(([first, last]) => first <= start + slack && end - slack <= last);
  }

  /** The spans that are worth marking: none, if nothing was thinned. */
  marked() {
    return this.hasEverySample(this.span) ? [] : this.kept.toSorted(([a], [b]) => a - b);
  }

  detailText() {
    if (this.hasEverySample()) return `Every sample is shown, ${duration(this.period)} apart.`;
    const spans = this.marked().map(([a, b]) => `from ${shortMoment(a)} to ${shortMoment(b)}`);
    if (!spans.length) return `${this.thinned}.`;
    const where = spans.length > MOST_NAMED_SPANS ? "" : `: ${spans.join(", and ")}`;
    return `${this.thinned}. Zoom in above the dark bar for every sample${where}.`;
  }

  legend() {
    return this.marked().length && ["kept", "every sample is kept"];
  }

  /** The keys press the buttons of one timeline on a page: the one that is `keyed`. */
  buttons(keyed) {
    const zoom = (shift, scale) => () => {
      const { start, end } = this.times;
      const [middle, half] = [(start + end) / 2, (end - start) / 2];
      this.move(middle + (shift - scale) * half, middle + (shift + scale) * half);
    };
    const button = (id, sign, label, onclick) => {
      const title = `${label} (key ${Object.keys(KEYS).find((key) => KEYS[key] === id)})`;
      const named = keyed ? { id, title } : { title: label };
      return element("button", { ...named, ariaLabel: label, onclick }, sign);
    };
    return element(
      "div.buttons",
      button("earlier", "‹", "Earlier", zoom(-1, 1)),
      button("zoom-in", "+", "Zoom in", zoom(0, 0.5)),
      button("zoom-out", "−", "Zoom out", zoom(0, 2)),
      button("later", "›", "Later", zoom(1, 1)),
      button("unzoom", "↺", "Undo the zoom", () => this.unzoom()),
    );
  }

  controls() {
    const choose = (view) => ((this.chosen.view = view), this.unzoom());
    const labels = this.views.map(({ label, time }) =>
      time ? `${label} ${shortMoment(time)}` : label,
    );
    return [choices(labels, this.chosen.view, choose), this.buttons(true)];
  }

  footnote() {
    const hint = "Drag to zoom, and double-click to go back.";
    return [this.detail, element("p.quiet.small.mouse", hint)];
  }

  /** Give columns over time, cut to the view. The neighbours count, as their lines enter it. */
  inView(columns) {
    const [{ time }, { start, end }] = [columns, this.times];
    const before = time.findLastIndex((one) => one <= start);
    const to = time.findIndex((one) => one >= end) + 1 || time.length;
    const cut = ([name, values]) => [name, values.slice(Math.max(before, 0), to)];
    return Object.fromEntries(Object.entries(columns).map(cut));
  }
}

/**
 * A subclass fills `points` with columns over `time`, and draws them. It gives the `heading`, the
 * vertical `frame` for the points in view, and the words that `describe` one point.
 */
class TimePlot {
  points = source();
  values = new Bokeh.Range1d();
  readout = element("span.quiet.small.readout");
  plots = [];

  constructor(timeline, height) {
    this.timeline = timeline;
    const plot = this.addPlot({ height, y_range: this.values, min_border_bottom: 3 });
    plot.yaxis.ticker = new Bokeh.BasicTicker({ desired_num_ticks: 4 });
    plot.extra_y_ranges = { share: new Bokeh.Range1d({ start: 0, end: 1 }) };
    timeline.followers.push(() => this.follow());
  }

  addPlot(settings) {
    this.plots.push(newPlot({ x_range: this.timeline.times, x_axis_type: "datetime", ...settings }));
    return this.plots.at(-1);
  }

  /** Fill spans of time, up to a share of the plot's height. */
  shade(spans, top, look) {
    const [left, right] = [0, 1].map((end) => spans.map((span) => span[end]));
    const box = { left, right, bottom: 0, top, y_range_name: "share", line_color: null };
    if (spans.length) this.plots[0].quad({ ...box, ...look });
  }

  follow() {
    const frame = this.frame(this.timeline.inView(this.points.data));
    if (frame) this.values.setv(frame);
  }

  place(canvas) {
    const read = (event) => this.read(event);
    const leave = ({ pointerType }) => pointerType === "mouse" && fill(this.readout);
    this.shade(this.timeline.marked(), 0.025, { fill_color: GREY });
    for (const plot of this.plots) {
      plot.xgrids[0].ticker = timeAxis(plot.xaxes[0]);
      plot.xaxis.visible = plot === this.plots.at(-1);
    }
    this.title = element("span", this.heading());
    return element(
      "div.trend",
      element("h3.title", this.title, this.readout),
      this.plots.map((plot) =>
        canvas.place(plot, {
          ...zoomable(plot, "width", () => this.timeline.unzoom()),
          ...{ onpointermove: read, onpointerup: read, onpointerleave: leave },
        }),
      ),
    );
  }

  when(time) {
    return instant(time);
  }

  read({ clientX, currentTarget }) {
    const [box, points] = [currentTarget.getBoundingClientRect(), this.points.data];
    const { start, end } = this.timeline.times;
    const share = (clientX - box.left - AXIS_WIDTH) / (box.width - AXIS_WIDTH - 5);
    const time = start + share * (end - start);
    const away = (at) => Math.abs(points.time[at] - time);
    const at = [...points.time.keys()].reduce(
      (best, one) => (away(one) < away(best) ? one : best),
      0,
    );
    const point = Object.fromEntries(Object.keys(points).map((name) => [name, points[name][at]]));
    const parts = [this.when(point.time ?? time), ...this.describe(point)];
    fill(this.readout, parts.filter(Boolean).join(" · "));
  }
}
