"""Scores valvewatch and common detectors on a clone of github.com/waico/SKAB.

As on its leaderboard, the first 400 rows of each run are the history, and the figures are per row
over all the other rows, with no point adjustment.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import pandas as pd
from river import anomaly, preprocessing
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tabulate import tabulate

import valvewatch

HISTORY = 400
LABELS = ["anomaly", "changepoint"]
Scorer = Callable[[pd.DataFrame], np.ndarray]


@click.command()
@click.argument("clone", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--false-alarms", default="1/hour")
def main(clone: Path, false_alarms: str) -> None:
    runs = {
        f"{path.parent.name}-{path.stem}": pd.read_csv(path, sep=";", index_col=0, parse_dates=True)
        for folder in ("valve1", "valve2", "other")
        for path in sorted((clone / "data" / folder).glob("*.csv"))
    }
    if not runs:
        raise click.UsageError(f"{clone} has no data/valve1, data/valve2 or data/other")
    truth = np.concatenate([run["anomaly"][HISTORY:] > 0 for run in runs.values()])
    runs = {name: run.drop(columns=LABELS) for name, run in runs.items()}
    alarms = {"valvewatch": ours(runs, false_alarms)}
    for name, peer in PEERS.items():
        alarms[name] = np.concatenate([alarmed(peer, run) for run in runs.values()])
    rows = [
        {
            "detector": name,
            "F1": 2 * np.sum(alarm & truth) / (alarm.sum() + truth.sum()),
            "FAR %": 100 * alarm[~truth].mean(),
            "MAR %": 100 * (~alarm)[truth].mean(),
        }
        for name, alarm in alarms.items()
    ]
    click.echo(f"{len(runs)} runs\n{tabulate(rows, 'keys', floatfmt='.2f')}")


def ours(runs: dict[str, pd.DataFrame], false_alarms: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        history, live = Path(folder, "history.parquet"), Path(folder, "live.parquet")
        for path, rows in ((history, slice(HISTORY)), (live, slice(HISTORY, None))):
            parts = {name: run[rows] for name, run in runs.items()}
            pd.concat(parts, names=["valve", "time"]).reset_index().to_parquet(path)
        valvewatch.fit(history, Path(folder, "store"), false_alarms=false_alarms)
        events = valvewatch.replay(live, Path(folder, "store")).events
    alarms = {name: pd.Series(False, run.index[HISTORY:]) for name, run in runs.items()}
    for event in events:
        if event.kind == "failure":
            alarm = alarms[event.valve]
            alarm[alarm.index >= event.time.replace(tzinfo=None)] = event.event != "cleared"
    return np.concatenate(list(alarms.values()))


def alarmed(peer: Callable[[pd.DataFrame], Scorer], run: pd.DataFrame) -> np.ndarray:
    """Bound a peer at the 99.9th percentile of its history: 3 samples to raise, 10 to clear."""
    scores = peer(run[:HISTORY])(run).reshape(len(run), -1)
    over = pd.Series((scores > np.quantile(scores[:HISTORY], 0.999, axis=0)).any(axis=1))[HISTORY:]
    state = pd.Series(np.nan, over.index)
    state[over.rolling(3).sum() == 3] = 1
    state[over.rolling(10).sum() == 0] = 0
    return (state.ffill() == 1).to_numpy()


def isolation_forest(history: pd.DataFrame) -> Scorer:
    model = IsolationForest(random_state=0).fit(history)
    return lambda rows: -model.score_samples(rows)


def pca(history: pd.DataFrame) -> Scorer:
    model = make_pipeline(StandardScaler(), PCA(0.9, whiten=True)).fit(history)

    def t_squared_and_q(rows: pd.DataFrame) -> np.ndarray:
        components = model.transform(rows)
        left = model[0].transform(rows) - model[1].inverse_transform(components)
        return np.column_stack([np.sum(components**2, axis=1), np.sum(left**2, axis=1)])

    return t_squared_and_q


def half_space_trees(history: pd.DataFrame) -> Scorer:
    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    for row in history.to_dict("records"):
        model.learn_one(row)
    return lambda rows: np.array([model.score_one(row) for row in rows.to_dict("records")])


PEERS = {
    "scikit-learn PCA, T² and Q": pca,
    "scikit-learn IsolationForest": isolation_forest,
    "river HalfSpaceTrees": half_space_trees,
}

if __name__ == "__main__":
    main()
