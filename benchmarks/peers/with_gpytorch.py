"""GPyTorch's regression models, set up as its tutorials have them. Each gives test predictions."""

import gpytorch
import torch
from gpytorch import kernels, likelihoods, variational
from gpytorch.distributions import MultivariateNormal


class Tanimoto(kernels.Kernel):
    def forward(self, a, b, diag=False, **_):
        both = a @ b.mT
        share = both / ((a**2).sum(-1)[:, None] + (b**2).sum(-1) - both)
        return share.diagonal() if diag else share


class Poisson(likelihoods._OneDimensionalLikelihood):
    def forward(self, f):
        return torch.distributions.Poisson(f.exp())


class Exact(gpytorch.models.ExactGP):
    def __init__(self, x, y, kernel, num_inducing=0):
        super().__init__(x, y, likelihoods.GaussianLikelihood())
        self.mean, self.kernel = gpytorch.means.ConstantMean(), kernels.ScaleKernel(kernel)
        if num_inducing:
            points = x[:num_inducing].clone()
            self.kernel = kernels.InducingPointKernel(self.kernel, points, self.likelihood)

    def forward(self, x):
        return MultivariateNormal(self.mean(x), self.kernel(x))

    def transform_inputs(self, X):  # noqa: N803 (BoTorch's fit asks for it)
        return X

    @torch.no_grad()
    def observed_at(self, x):
        """The mean and variance, in float64: in float32, sparse predictions can break."""
        found = self.likelihood(self.double().eval()(x.double()))
        moments = found.mean.numpy(), found.variance.numpy()
        self.float().train()
        return moments


class Variational(gpytorch.models.ApproximateGP):
    def __init__(self, x):
        q = variational.NaturalVariationalDistribution(len(x))
        super().__init__(variational.VariationalStrategy(self, x, q, False))
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = kernels.ScaleKernel(kernels.MaternKernel(ard_num_dims=x.shape[1]))

    def forward(self, x):
        return MultivariateNormal(self.mean(x), self.kernel(x))


def tensors(*arrays):
    return [torch.as_tensor(array, dtype=torch.float32) for array in arrays]


def held_out_score(x, y, noise_variance):
    model = Exact(*tensors(x, y), kernels.MaternKernel())
    model.kernel.outputscale = model.kernel.base_kernel.lengthscale = 1.0
    model.likelihood.noise = noise_variance
    score = gpytorch.mlls.LeaveOneOutPseudoLikelihood(model.likelihood, model)
    with torch.no_grad():
        return float(score(model(*model.train_inputs), model.train_targets))


def with_tanimoto(x, y, test):
    from botorch.optim.fit import fit_gpytorch_mll_scipy  # here, as it changes GPyTorch's settings

    x, y, test = tensors(x, y, test)
    model = Exact(x, y, Tanimoto())
    fit_gpytorch_mll_scipy(gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model))
    return model.observed_at(test)[0]


def with_likelihood(name, x, y, test, steps=100):
    """Natural gradients for the posterior, and Adam for the rest."""
    (x, y, test), kinds = tensors(x, y, test), {"StudentT": likelihoods.StudentTLikelihood}
    model, likelihood = Variational(x), kinds.get(name, Poisson)()
    bound = gpytorch.mlls.VariationalELBO(likelihood, model, len(y))
    optimizers = [
        gpytorch.optim.NGD(model.variational_parameters(), len(y), lr=0.1),
        torch.optim.Adam([*model.hyperparameters(), *likelihood.parameters()], lr=0.1),
    ]
    for _ in range(steps):
        bound.zero_grad()
        (-bound(model(x), y)).backward()
        for optimizer in optimizers:
            optimizer.step()
    with torch.no_grad():
        return model.eval()(test).mean.numpy()


def sparse_steps(x, y, num_inducing, optimizer):
    """Yields a function that gives the test mean and variance, after each step."""
    x, y = tensors(x, y)
    model = Exact(x, y, kernels.MaternKernel(ard_num_dims=x.shape[1]), num_inducing)
    bound = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    if optimizer == "Adam":
        optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    else:
        options = {"max_iter": 2, "max_eval": 25, "line_search_fn": "strong_wolfe"}
        optimizer = torch.optim.LBFGS(model.parameters(), **options)

    def loss():
        model.train().zero_grad()
        (value := -bound(model(x), y)).backward()
        return value

    while True:
        optimizer.step(loss)
        yield lambda test: model.observed_at(*tensors(test))
