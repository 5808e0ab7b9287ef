import numpy as np
import pandas as pd

from pipeline.pages.characteristic import baseline_curve
from tests.fleets import START, fitted


def test_no_model_expects_less_flow_from_a_wider_opening():
    """The header sags when demand is high, which is also when this valve is wide open."""
    random = np.random.default_rng(0)
    position = 52 + 45 * np.sin(np.arange(2000) / 15)
    flow = position * (1.3 - position / 100) + random.normal(0, 1, len(position))
    time = pd.date_range(START, periods=len(position), freq="15min")
    [model] = fitted(pd.DataFrame({"time": time, "position": position, "flow": flow}), None)
    curve = baseline_curve(model, model.watches[0].relation, model, position).value
    assert np.max(np.maximum.accumulate(curve) - curve) < 0.05 * np.ptp(curve)
