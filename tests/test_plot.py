import io
import itertools

import jax
import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import jbo
from jbo.spaces import Box, Categorical, Real

KEY, X = jax.random.key(0), np.linspace(1, 9, 7)
AWKWARD = r"_cost $\frac{$"  # matplotlib would hide it from a legend, or fail to parse it


def drawn(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    return ax


def truth(x, y, at):
    model = GaussianProcessRegressor(RBF(2.0), alpha=0.01, optimizer=None).fit(x[:, None], y)
    return model.predict(np.reshape(at, (-1, 1)), return_std=True)


@pytest.fixture(scope="module")
def state():
    kernel = jbo.kernels.RBF(lengthscale=0.2, variance=1)
    strategy = jbo.BayesOpt(
        model=jbo.models.GaussianProcess(kernel=kernel, noise_variance=0.01),
        acquisition=jbo.acquisitions.UCB(beta=4),
        warp=jbo.warps.Identity(),
    )
    return jbo.observe(jbo.init(Box(0, 10), key=KEY, capacity=9, strategy=strategy), X, np.sin(X))


def test_the_posterior_and_acquisition_are_the_closed_forms(state):
    model = jbo.surrogate(state)
    for ax in (jbo.plot.posterior(state), *jbo.plot.slices(state), jbo.plot.prediction(model, X)):
        x, median = drawn(ax).lines[0].get_data()
        np.testing.assert_allclose(median, truth(X, np.sin(X), x)[0], atol=1e-4)
    x, scores = drawn(jbo.plot.acquisition(state)).lines[0].get_data()
    mean, std = truth(X, np.sin(X), x)
    np.testing.assert_allclose(scores, 2 * std - mean, atol=1e-3)


def test_calibration_leaves_each_trial_out(state):
    bars = drawn(jbo.plot.calibration(state)).collections[0].get_segments()
    assert len(bars) == state.num_trials
    for i, bar in enumerate(bars):
        mean, std = truth(np.delete(X, i), np.delete(np.sin(X), i), X[i])
        interval = mean + np.array([-1.96, 1.96]) * np.sqrt(std**2 + 0.01)
        np.testing.assert_allclose(bar, np.c_[[np.sin(X[i])] * 2, interval], atol=1e-3)


def test_names_and_choices_stay_text():
    space = {AWKWARD: Real(1e-3, 1, log=True), "kind": Categorical(["a", AWKWARD])}
    x = {AWKWARD: [0.01, 0.1, 1, 0.01], "kind": ["a", "a", "a", AWKWARD]}
    state = jbo.observe(jbo.init(space, key=KEY, capacity=4), x, [3, 2, 1, 9])
    ax = drawn(jbo.plot.posterior(state))
    assert (ax.get_xlabel(), ax.get_xscale()) == (AWKWARD, "log")
    assert [text.get_text() for text in ax.get_yticklabels()] == ["a", AWKWARD]
    assert ax.collections[0].get_array()[1].mean() > ax.collections[0].get_array()[0].mean()
    rate, kind = jbo.plot.slices(state)
    np.testing.assert_allclose(drawn(rate).collections[-1].get_offsets(), [[1, 1]])
    assert len(kind.lines[0].get_xdata()) == 2


def test_regret_curves_share_axes():
    ax = jbo.plot.regret([[4, 2], [6, 1], [np.nan, 3]], label=AWKWARD)
    assert (ax.lines[0].get_ydata().tolist(), ax.get_yscale()) == ([6, 2], "log")
    assert drawn(jbo.plot.regret([1, -1], label="other", ax=ax)).get_yscale() == "linear"
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [AWKWARD, "other"]


def test_the_front_leaves_out_infeasible_trials():
    state = jbo.init(Box(0, 1), key=KEY, capacity=5, num_objectives=2, num_constraints=1)
    outcome = jbo.Outcome([[1, 3], [2, 2], [3, 3], [0, 0]], constraints=[0, 0, 0, 1])
    ax = drawn(jbo.plot.pareto(jbo.result(jbo.observe(state, [0.5] * 4, outcome))))
    shown = {dots.get_label(): dots.get_offsets().tolist() for dots in ax.collections}
    assert shown == {
        "infeasible": [[0, 0]],
        "dominated": [[3, 3]],
        "Pareto front": [[1, 3], [2, 2]],
    }


def test_refusals(state):
    with pytest.raises(ValueError, match=r"jbo\.plot\.slices"):
        jbo.plot.posterior(jbo.init(Box([0] * 3, 1), key=KEY, capacity=1))
    with pytest.raises(ValueError, match="objective must be under 1"):
        jbo.plot.calibration(state, objective=1)
    with pytest.raises(ValueError, match="several objectives"):
        jbo.plot.pareto(jbo.result(state))


@pytest.mark.slow
@pytest.mark.filterwarnings("error:constrained_layout")
def test_long_labels_stay_readable():
    ligands = [f"{'CC(C)C1=CC(' * 9}{i}{')C=C2)C(' * 9}" for i in range(8)]
    space = {"ligand": Categorical(ligands), f"{AWKWARD} of a very long name": Real(0, 1)}
    x = dict(zip(space, (ligands, np.linspace(0, 1, 8) % 0.4), strict=True))
    state = jbo.observe(jbo.init(space, key=KEY, capacity=8), x, np.arange(8))
    bars = jbo.plot.importance(state)
    assert [bar.get_width() for bar in bars.patches] == [*jbo.analysis.importance(state).values()]
    for axis in (bars.yaxis, jbo.plot.slices(state)[1].xaxis, jbo.plot.posterior(state).yaxis):
        figure, labels = drawn(axis.axes).figure, axis.get_ticklabels()
        boxes = [label.get_window_extent() for label in labels]
        assert len({label.get_text() for label in labels}) == len(labels)
        assert len(boxes) > 1
        assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        assert min(axis.axes.bbox.size) > 0.8 * figure.dpi


def test_curves_are_drawn_as_they_were_reported_up_to_a_divergence():
    space = {"x": jbo.spaces.Real(0, 1), "$epoch$": jbo.spaces.Fidelity(1, 3)}
    study, curves = jbo.Study(space, strategy=jbo.RandomSearch()), [[3, 2, 1], [5], [1, np.nan]]
    with pytest.raises(ValueError, match="no curves"):
        jbo.plot.curves(study.result())
    for curve in curves:
        trial = study.ask()
        for level, loss in enumerate(curve, start=1):
            study.report(trial, level, loss)
    ax = jbo.plot.curves(study.result())
    assert [line.get_ydata().tolist() for line in ax.lines] == [[3, 2, 1], [5], [1]]
    assert [text.get_text() for text in ax.get_legend().texts] == ["done", "stopped", "failed"]
    assert (ax.get_xlabel(), ax.xaxis.label.get_parse_math()) == ("$epoch$", False)


def test_a_slice_keeps_a_mixture_whole():
    parts = np.random.default_rng(0).dirichlet([1, 1], 12)
    state = jbo.init(jbo.spaces.mixture(["a", "b"]), key=KEY, capacity=12)
    state = jbo.observe(state, dict(zip("ab", parts.T, strict=True)), parts @ [1.0, 3.0])
    a, value = jbo.plot.slices(state)[0].lines[0].get_data()
    np.testing.assert_allclose(value, a + 3 * (1 - a), atol=0.05)


def test_a_regret_curve_takes_a_colour():
    assert jbo.plot.regret([[2.0, 1.0]], color="k").lines[0].get_color() == "k"
