"""The error for a cvxpy model that cannot be restated exactly."""

from typing import Any

import cvxpy as cp

_LONGEST_NAME = 90


class UnsupportedModelError(cp.SolverError, ValueError):
    """A valid cvxpy model that polygauge's own solver and checker do not take."""


def refusal(part: Any, cause: str, remedy: str = "") -> UnsupportedModelError:
    """Return the error that names a part of a model, what is wrong with it, and the way out."""
    name = " ".join(str(part).split())
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME // 2]} ... {name[-_LONGEST_NAME // 2 :]}"
    rewrite = f"{remedy}, or " if remedy else ""
    return UnsupportedModelError(
        f"polygauge cannot read `{name}`: {cause}; {rewrite}use a plain prob.solve()"
    )
