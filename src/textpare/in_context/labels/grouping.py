"""Three ways to split classes into groups."""

import warnings
from collections import deque
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

Members = tuple[str, ...]  # the names of some classes

_KMEANS_RESTARTS = 10
_BALANCING_ROUNDS = 5  # of assigning the points and moving the centres


class Grouping(Protocol):
    """Decides which classes stay together when a set of classes is split."""

    def groups(self, members: Members, width: int) -> list[Members]:
        """Return disjoint groups that cover the members. One group means that they cannot be split."""

    def name(self, members: Members) -> str | None:
        """Return the user's name for this group, if it has one."""


class Centroids:
    """Groups classes by K-means over the centroid of each class's texts.

    Clustering the labels' names instead would put opposites together. Plain K-means may split six labels five to one,
    which `balanced` prevents.
    """

    def __init__(self, centroids: Mapping[str, Any], *, balanced: bool = False) -> None:
        self.centroids = centroids
        self.balanced = balanced
        self._cache: dict[tuple[Members, int], list[Members]] = {}

    def groups(self, members: Members, width: int) -> list[Members]:
        if (members, width) not in self._cache:
            self._cache[members, width] = self._cluster(members, width)
        return self._cache[members, width]

    def name(self, members: Members) -> str | None:
        return None

    def _cluster(self, members: Members, width: int) -> list[Members]:
        """Return the K-means clusters of the members, in the order of each cluster's first member."""
        from sklearn.cluster import KMeans

        points = np.array([self.centroids[member] for member in members], dtype=np.float64)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # classes that share a centroid simply give fewer groups
            kmeans = KMeans(min(width, len(members)), n_init=_KMEANS_RESTARTS, random_state=0).fit(points)
        clusters = _balanced_clusters(points, kmeans.cluster_centers_) if self.balanced else kmeans.labels_

        members_by_cluster: dict[int, list[str]] = {}
        for member, cluster in zip(members, clusters.tolist(), strict=True):
            members_by_cluster.setdefault(cluster, []).append(member)
        return [tuple(group) for group in members_by_cluster.values()]


class Ordinal:
    """Cuts classes that are already in their order into contiguous groups of near-equal size."""

    def groups(self, members: Members, width: int) -> list[Members]:
        group_count = min(width, len(members))
        edges = [round(len(members) * index / group_count) for index in range(group_count + 1)]
        return [members[start:end] for start, end in pairwise(edges)]

    def name(self, members: Members) -> str | None:
        return None


class Hierarchy:
    """Groups classes by the user's tree, whatever width is asked for.

    The tree maps each group's name to a list of labels, or to a mapping of further groups.
    """

    def __init__(self, tree: Mapping[str, Any]) -> None:
        self.tree = tree

    def groups(self, members: Members, width: int) -> list[Members]:
        """Split the members at the highest node that separates them. A label outside the tree is a group of its own."""
        node: Any = self.tree
        while isinstance(node, Mapping):
            occupied_children = []
            groups = []
            for child in node.values():
                child_labels = leaves(child)
                group = tuple(member for member in members if member in child_labels)
                if group:
                    occupied_children.append(child)
                    groups.append(group)
            grouped = {member for group in groups for member in group}
            groups += [(member,) for member in members if member not in grouped]
            if len(groups) > 1 or not occupied_children:
                return groups
            node = occupied_children[0]  # it holds all the members
        return [members]

    def name(self, members: Members) -> str | None:
        """Name the highest node that holds exactly these members, as "animal (cat or dog)". One label needs no name."""
        if len(members) <= 1:
            return None
        queue = deque(self.tree.items())
        while queue:
            name, node = queue.popleft()
            if set(leaves(node)) == set(members):
                return f"{name} ({' or '.join(members)})"
            if isinstance(node, Mapping):
                queue.extend(node.items())
        return None


def _balanced_clusters(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Continue K-means from `centres`, under the constraint that the clusters' sizes differ by at most one.

    Args:
        points: Shape (points, dimensions).
        centres: Shape (clusters, dimensions).

    Returns:
        Each point's cluster, shape (points,).
    """
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    # There are as many slots as points, dealt out evenly to the clusters, and each point is matched with one slot.
    cluster_of_slot = np.arange(len(points)) % len(centres)
    for _ in range(_BALANCING_ROUNDS):
        distance_to_slot = cdist(points, centres, "sqeuclidean")[:, cluster_of_slot]
        slot_of_point = linear_sum_assignment(distance_to_slot)[1]
        clusters = cluster_of_slot[slot_of_point]
        centres = np.array([points[clusters == cluster].mean(axis=0) for cluster in range(len(centres))])
    return clusters


def leaves(node: Any) -> list[Any]:
    """Return all the labels under a node of a hierarchy, which is a mapping, a list of labels or a single label."""
    if isinstance(node, Mapping):
        return [leaf for child in node.values() for leaf in leaves(child)]
    if isinstance(node, list):
        return list(node)
    return [node]
