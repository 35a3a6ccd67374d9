"""Three ways to split classes into groups."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

Members = tuple[str, ...]


class Centroids:
    """K-means over the centroid of each class's texts. Label names alone would put opposites together. Left to
    itself it may split six labels five to one, which `balanced` prevents."""

    def __init__(self, centroids: Mapping[str, Any], *, balanced: bool = False) -> None:
        self.centroids, self.balanced = centroids, balanced
        self._found: dict[tuple[Members, int], list[Members]] = {}

    def groups(self, members: Members, width: int) -> list[Members]:
        from sklearn.cluster import KMeans

        if (members, width) not in self._found:
            points = np.array([self.centroids[member] for member in members], dtype=np.float64)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # classes with one centroid simply give fewer groups
                means = KMeans(min(width, len(members)), n_init=10, random_state=0).fit(points)
            clusters = (_evened(points, means.cluster_centers_) if self.balanced else means.labels_).tolist()
            self._found[members, width] = [
                tuple(member for member, own in zip(members, clusters, strict=True) if own == cluster)
                for cluster in dict.fromkeys(clusters)
            ]
        return self._found[members, width]

    def name(self, members: Members) -> str | None:
        return None


class Ordinal:
    """Contiguous groups of near-equal size. The members are already in their order."""

    def groups(self, members: Members, width: int) -> list[Members]:
        width = min(width, len(members))
        edges = [round(len(members) * part / width) for part in range(width + 1)]
        return [members[start:end] for start, end in zip(edges, edges[1:], strict=False)]

    def name(self, members: Members) -> str | None:
        return None


class Hierarchy:
    """The user's tree, whatever the width: a mapping from each group's name to a list of labels, or to more groups."""

    def __init__(self, tree: Mapping[str, Any]) -> None:
        self.tree = tree

    def groups(self, members: Members, width: int) -> list[Members]:
        node: Any = self.tree
        while isinstance(node, Mapping):
            holding = [(child, tuple(m for m in members if m in leaves(child))) for child in node.values()]
            holding = [(child, group) for child, group in holding if group]
            placed = {member for _, group in holding for member in group}
            groups = [group for _, group in holding] + [(member,) for member in members if member not in placed]
            if len(groups) > 1 or not holding:
                return groups
            node = holding[0][0]
        return [members]

    def name(self, members: Members) -> str | None:
        nodes = list(self.tree.items())
        for name, node in nodes:  # grows as it is walked, level by level
            if set(leaves(node)) == set(members):
                return f"{name} ({' or '.join(members)})" if len(members) > 1 else None
            nodes += node.items() if isinstance(node, Mapping) else []
        return None


def _evened(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """K-means in which the groups' sizes differ by at most one."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    seats = np.arange(len(points)) % len(centres)
    for _ in range(5):
        clusters = seats[linear_sum_assignment(cdist(points, centres, "sqeuclidean")[:, seats])[1]]
        centres = np.array([points[clusters == one].mean(axis=0) for one in range(len(centres))])
    return clusters


def leaves(node: Any) -> list[Any]:
    if isinstance(node, Mapping):
        return [leaf for child in node.values() for leaf in leaves(child)]
    return list(node) if isinstance(node, list) else [node]
