"""scikit-learn models to tune. A parameter is a range (low, high, log), or a list of choices."""

from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error, zero_one_loss
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVR


def _halves(x, y):
    return train_test_split(x, y, test_size=0.5, random_state=0)


DIGITS = _halves(*datasets.load_digits(return_X_y=True))
DIABETES = _halves(*map(scale, datasets.load_diabetes(return_X_y=True)))
FRIEDMAN = _halves(*datasets.make_friedman1(500, noise=1.0, random_state=0))


def svr(settings):
    x, x_test, y, y_test = DIABETES
    return mean_squared_error(y_test, SVR(max_iter=20_000, **settings).fit(x, y).predict(x_test))


def boosting(settings):
    x, x_test, y, y_test = FRIEDMAN
    model = GradientBoostingRegressor(n_estimators=40, random_state=0, **settings)
    return mean_squared_error(y_test, model.fit(x, y).predict(x_test))


def network(settings):
    x, x_test, y, y_test = DIGITS
    model = MLPClassifier(max_iter=10, random_state=0, **settings)
    return log_loss(y_test, model.fit(x / 16, y).predict_proba(x_test / 16))


def neighbours(settings):
    x, x_test, y, y_test = DIGITS
    pca = PCA(settings["components"], whiten=settings["whiten"], random_state=0).fit(x)
    model = KNeighborsClassifier(settings["k"], weights=settings["weights"], p=settings["p"])
    return zero_one_loss(y_test, model.fit(pca.transform(x), y).predict(pca.transform(x_test)))


ESTIMATORS = {
    svr: {
        "kernel": ["rbf", "poly", "sigmoid"],
        "C": (1e-3, 1e3, True),
        "gamma": (1e-4, 10.0, True),
        "epsilon": (1e-3, 1.0, True),
        "degree": (1, 4, False),
    },
    boosting: {
        "learning_rate": (1e-3, 1.0, True),
        "max_depth": (1, 8, False),
        "min_samples_leaf": (1, 50, True),
        "subsample": (0.2, 1.0, False),
        "max_features": ["sqrt", 0.6, None],
    },
    network: {
        "learning_rate_init": (1e-4, 1.0, True),
        "alpha": (1e-6, 10.0, True),
        "hidden_layer_sizes": (4, 128, True),
        "activation": ["relu", "tanh", "logistic"],
        "solver": ["adam", "sgd"],
    },
    neighbours: {
        "components": (2, 60, False),
        "whiten": [False, True],
        "k": (1, 50, True),
        "weights": ["uniform", "distance"],
        "p": (1, 2, False),
    },
}
