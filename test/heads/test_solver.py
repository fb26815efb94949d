import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fewshot_detection_ros.heads.falkon import classifier, kernel
from fewshot_detection_ros.heads.falkon.kernel import gaussian
from fewshot_detection_ros.heads.falkon.solver import Preconditioner, conjugate_gradient, falkon
from fewshot_detection_ros.heads.interface import apply_offsets, offsets_between

quick = settings(max_examples=25, deadline=None, derandomize=True)


def problem(seed, n, dtype=torch.float64):
    chance = torch.Generator().manual_seed(seed)
    return (torch.randn(n, width, generator=chance, dtype=dtype) for width in (5, 2))


def dense_kernel(a, b, sigma):
    return torch.exp(-((a[:, None] - b[None]) ** 2).sum(-1) / (2 * sigma**2))


@quick
@given(st.integers(0, 999), st.integers(1, 60), st.integers(1, 20), st.floats(0.5, 2))
def test_matches_a_dense_weighted_nystrom_solve(seed, n, m, sigma):
    x, y = problem(seed, n)
    weights = (y.flip(0).abs() + 0.1) / n
    k_nm, k_mm = dense_kernel(x, x[:m], sigma), dense_kernel(x[:m], x[:m], sigma)
    model = falkon(x, y, x[:m], sigma, 1e-3, weights=weights, steps=60)
    for column, w in enumerate(weights.T):
        alpha = torch.linalg.solve(k_nm.T * w @ k_nm + 1e-3 * k_mm, k_nm.T @ (w * y[:, column]))
        torch.testing.assert_close(model(x)[:, column], k_nm @ alpha, atol=1e-3, rtol=0)


def test_it_stops_once_every_column_is_solved():
    scales, right, steps = torch.tensor([[1.0, 1], [1, 2], [1, 3]]), torch.ones(3, 2), []
    solution = conjugate_gradient(lambda x: steps.append(x) or scales * x, right, 20, 1e-3)
    assert len(steps) == 3
    torch.testing.assert_close(solution, 1 / scales)


def test_with_every_point_a_centre_it_is_kernel_ridge_in_one_step():
    x, y = problem(0, 50)
    k = dense_kernel(x, x, 1.0)
    exact = k @ torch.linalg.solve(k + 1e-3 * 50 * torch.eye(50), y)
    torch.testing.assert_close(falkon(x, y, x, 1.0, 1e-3, steps=1)(x), exact, atol=1e-3, rtol=0)


def test_twenty_steps_are_enough_where_the_penalty_is_far_below_what_the_centres_show():
    x, noise = problem(0, 4000)
    y = x[:, :1].sin() * x[:, 1:2].cos() + 0.1 * noise
    quickly, fully = (falkon(x, y, x[:200], 2.0, 1e-6, steps=steps)(x) for steps in (20, 150))
    assert (quickly - fully).square().mean().sqrt() < 0.01


def test_the_preconditioner_inverts_the_system_on_the_centres():
    x, _ = problem(0, 20)
    k, shares = dense_kernel(x, x, 1.0), torch.linspace(0.01, 0.1, 20, dtype=torch.float64)
    b = Preconditioner(k, shares, 1e-3, k.dtype).apply(torch.eye(20, dtype=torch.float64))
    identity = b.T @ (k * shares @ k + 1e-3 * k) @ b
    torch.testing.assert_close(identity, torch.eye(20).double(), atol=1e-4, rtol=0)


def test_blocks_change_nothing(monkeypatch):
    x, y = problem(0, 100)
    whole = falkon(x, y, x[:20], 1.0, 1e-3)(x)
    monkeypatch.setattr(kernel, "BLOCK_ROWS", 7)
    monkeypatch.setattr(kernel, "MAX_CACHED_ENTRIES", 400)
    torch.testing.assert_close(falkon(x, y, x[:20], 1.0, 1e-3)(x), whole)


def test_identical_points_in_float32():
    x = torch.full((100, 64), 0.125)
    model = falkon(x, torch.ones(100, 1), x, 0.7, 1e-5)
    assert model(x[:1]).item() == pytest.approx(1, abs=1e-2)


@quick
@given(st.integers(0, 999), st.floats(0.1, 10))
def test_the_kernel_is_the_formula(seed, sigma):
    x, _ = problem(seed, 12)
    torch.testing.assert_close(gaussian(x, x[:5], sigma), dense_kernel(x, x[:5], sigma))


@pytest.mark.parametrize(
    ("positives", "negatives", "count", "expected"),
    [
        (1, 0, 300, (1, 0)),
        (10, 5000, 300, (10, 290)),
        (10, 20, 300, (10, 20)),  # M > n
        (900, 5000, 300, (200, 100)),  # P > M
        (900, 30, 300, (270, 30)),
    ],
)
def test_rebalanced_centres(positives, negatives, count, expected):
    first, second = classifier.rebalanced(positives, negatives, count)
    assert (first.tolist(), len(second.unique())) == (list(range(expected[0])), expected[1])


def test_uniform_centres_can_lose_every_positive():
    assert [len(rows) for rows in classifier.uniform(2, 100_000, 50)] == [0, 50]


@quick
@given(st.lists(st.floats(0, 500), min_size=4, max_size=4), st.floats(20, 50), st.floats(20, 50))
def test_offsets_lead_to_their_target(corners, side, other_side):
    starts = torch.tensor(corners).reshape(2, 2)
    box, target = torch.cat([starts, starts + torch.tensor([[side], [other_side]])], dim=1)
    moved = apply_offsets(box, offsets_between(box, target))
    torch.testing.assert_close(moved, target, atol=1e-2, rtol=0)
