"""The linear solvers, by the names that tasks choose them by.

A solver takes features of shape (rows, features), the targets, the task and any weights of the rows. It returns weights
of shape (features + 1, the task's width), whose last row is the bias.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from textpare.linear import dense_solvers, sparse_solvers
from textpare.tasks.task import Task

Solver = Callable[[Any, np.ndarray, Task, np.ndarray | None], np.ndarray]

SOLVERS: dict[str, Solver] = {
    "svm": sparse_solvers.fit_svm,
    "tight_svm": sparse_solvers.fit_tight_svm,
    "balanced_svm": sparse_solvers.fit_balanced_svm,
    "nbsvm": sparse_solvers.fit_nbsvm,
    "bayes": sparse_solvers.fit_bayes,
    "ridge": sparse_solvers.fit_ridge,
    "loose_ridge": partial(sparse_solvers.fit_ridge, penalty=0.2),
    "discriminant": dense_solvers.fit_discriminant,
    "by_loss": dense_solvers.fit_by_loss,
    "centroids": dense_solvers.fit_centroids,
    "logistic": dense_solvers.fit_logistic,
    "ridge_cv": dense_solvers.fit_ridge_cv,
}
