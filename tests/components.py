"""One component of each open kind, as a user would write it: by public names alone."""

import jax
import jax.numpy as jnp

import jbo


class Cauchy(jbo.kernels.Kernel):
    width: float | None = None

    def __call__(self, a, b):
        return 1 / (1 + jnp.sum((a - b) ** 2) / self.width)


class Bumps(jbo.features.Features):
    lengthscale: float | None = None

    def __call__(self, x):
        return jnp.exp(-(((x - jnp.linspace(0, 1, 5)[:, None]) / self.lengthscale) ** 2)).ravel()


class NearestPosterior(jbo.models.Posterior):
    data: jbo.Dataset

    def moments(self, x):
        gaps = jnp.where(self.data.mask, jnp.sum((x[:, None] - self.data.x) ** 2, axis=-1), 1e6)
        return jax.nn.softmax(-200 * gaps) @ self.data.y, gaps.min(axis=1) + 1e-6

    def covariance(self, a, b):
        return jnp.where((a[:, None] == b).all(axis=-1), self.moments(b)[1], 0)


class Nearest(jbo.models.Model):
    def condition(self, data):
        return NearestPosterior(data, dim=data.x.shape[1], noise_variance=0.0)

    def log_evidence(self, data):
        return -jnp.sum(data.y**2) / 2


class Optimism(jbo.acquisitions.Marginal):
    weight: float = 1.0

    def value(self, mean, std, best):
        return mean - best + self.weight * std


class BestOfRandom(jbo.maximizers.Maximizer):
    def __call__(self, search):
        points = jax.random.uniform(search.key, (500, len(search.lower)))
        return points[jnp.argmax(search.score(points))]


class Hop(jbo.strategies.Strategy):
    def init(self, context):
        return 0.3

    def propose(self, context):
        best = context.x[jnp.argmax(jnp.where(context.done, context.gains[:, 0], -jnp.inf))]
        step = context.memory * jax.random.normal(context.key, (context.count, len(best)))
        return jbo.strategies.Proposal(jnp.clip(best + step, 0, 1), memory=0.9 * context.memory)


class AnyOf(jbo.acquisitions.Acquisition):
    """One compiled loop for many acquisitions: `which` is a leaf. Nothing may be pending."""

    options: tuple
    which: float = 0

    objectives = range(1, 9)

    def prepare(self, belief):
        return [option.prepare(belief) for option in self.options]

    def score(self, prepared, x):
        def branch(option, own):
            return lambda: option.score(own, x).reshape(-1, len(x))[0]

        return jax.lax.switch(jnp.int32(self.which), list(map(branch, self.options, prepared)))


class Guided(jbo.strategies.Strategy):
    """Random points, but for what its plugins do."""

    plugins: jbo.plugins.Plugins

    def init(self, context):
        return self.plugins.init(context, None)

    def propose(self, context):
        return self.plugins.propose(context, jbo.RandomSearch().propose)
