"""Our FALKON against exact kernel ridge, and scikit-learn's Nystroem followed by Ridge."""

import time
from collections.abc import Iterator

import torch
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from torch import Tensor

from benchmarks.common import table
from fewshot_detection_ros.heads.falkon.solver import falkon

SIGMA, PENALTY, CENTRES = 2.0, 1e-6, 1000
GAMMA = 0.5 / SIGMA**2
LARGEST_EXACT = 10_000  # beyond it, the n × n matrix takes gigabytes


def truth(x: Tensor) -> Tensor:
    return x[:, :1].sin() * x[:, 1:2].cos() + 0.3 * x[:, 2:3]


def ours(x: Tensor, y: Tensor):
    return falkon(x, y, x[:CENTRES], SIGMA, PENALTY)


def exact(x: Tensor, y: Tensor):
    ridge = KernelRidge(alpha=PENALTY * len(x), kernel="rbf", gamma=GAMMA)
    return ridge.fit(x.double(), y.double()).predict


def nystroem(x: Tensor, y: Tensor):
    features = Nystroem(gamma=GAMMA, n_components=CENTRES, random_state=0)
    ridge = Ridge(PENALTY * len(x), fit_intercept=False)
    return make_pipeline(features, ridge).fit(x.numpy(), y.numpy()).predict


def rows() -> Iterator[list[object]]:
    torch.manual_seed(0)
    unseen = torch.randn(2000, 6)
    for n in (1_000, 10_000, 100_000):
        x = torch.randn(n, 6)
        y = truth(x) + 0.1 * torch.randn(n, 1)
        cells = []
        for method in (ours, nystroem, exact):
            if method is exact and n > LARGEST_EXACT:
                cells.append("")
                continue
            start = time.perf_counter()
            predict = method(x, y)
            seconds = time.perf_counter() - start
            errors = torch.as_tensor(predict(unseen)).flatten() - truth(unseen).flatten()
            cells.append(f"{seconds:.2f} s, {errors.square().mean().sqrt():.4f}")
        yield [f"{n:,}", *cells]


def main() -> None:
    header = ["n", "FALKON", "Nystroem + Ridge", "Exact"]
    table(f"Training time and test RMSE, with M = {CENTRES}", header, rows())


if __name__ == "__main__":
    main()
