"""BoTorch as its tutorials use it: SingleTaskGP, and the log acquisition that fits the problem."""

import math

import torch
from botorch import acquisition
from botorch.acquisition.multi_objective import qLogNoisyExpectedHypervolumeImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from gpytorch.mlls import ExactMarginalLogLikelihood

from benchmarks.peers.lean_algebra import LogEI, candidates, loss_closure

HIGH_DIMENSIONS = 60  # from here on: sample around the best, and refit every tenth step


def acquisition_for(problem, model, x, gains):
    if problem.reference:
        reference = [-bound for bound in problem.reference]
        return qLogNoisyExpectedHypervolumeImprovement(model, reference, x, prune_baseline=True)
    if problem.constraints:
        feasible = (gains[:, 1:] >= 0).all(dim=1)
        return acquisition.qLogExpectedImprovement(
            model,
            best_f=gains[feasible, 0].max() if feasible.any() else gains[:, 0].min(),
            objective=acquisition.GenericMCObjective(lambda y, X=None: y[..., 0]),  # noqa: N803
            constraints=[lambda y, i=i: -y[..., i] for i in range(1, gains.shape[1])],
        )
    if problem.noise:
        return acquisition.qLogNoisyExpectedImprovement(model, x)
    if problem.batch_size > 1:
        return acquisition.qLogExpectedImprovement(model, gains.max())
    return acquisition.LogExpectedImprovement(model, gains.max())


def run(observe, problem, seed, num_initial, device="cpu"):
    def gains_at(points):
        return -torch.stack([torch.as_tensor(observe(u)) for u in points.cpu().numpy()]).to(device)

    torch.manual_seed(seed)
    dim, q, high = problem.dim, problem.batch_size, problem.dim >= HIGH_DIMENSIONS
    bounds = torch.tensor([[0.0] * dim, [1.0] * dim], dtype=torch.float64, device=device)
    sobol = torch.quasirandom.SobolEngine(dim, scramble=True, seed=seed)
    x = sobol.draw(q * math.ceil(num_initial / q), dtype=torch.float64).to(device)
    gains, fitted, options = gains_at(x), None, {"sample_around_best": high}
    if problem.constraints or problem.reference:
        options["maxiter"] = 200  # as in BoTorch's tutorials for these problems
    while len(x) < problem.budget:
        model = SingleTaskGP(x, gains)
        mll = ExactMarginalLogLikelihood(model.likelihood, model)
        if not high:
            fit_gpytorch_mll(mll)
            scorer = acquisition_for(problem, model, x, gains)
        elif len(x) % 10:
            for name, parameter in model.named_parameters():
                parameter.data = fitted[name].data
            scorer = LogEI(model, gains.max())
        else:
            fit_gpytorch_mll(mll, closure=loss_closure(mll))
            fitted = dict(model.named_parameters())
            scorer = LogEI(model, gains.max())
            scorer.check(0.9 * x[-5:])
        points, _ = optimize_acqf(
            scorer,
            bounds,
            q=q,
            num_restarts=10,
            raw_samples=512,
            options=options,
            gen_candidates=candidates if high else None,
        )
        x, gains = torch.cat([x, points]), torch.cat([gains, gains_at(points)])
