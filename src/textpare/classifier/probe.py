"""Starting the network's head from the best linear model on the encoder as it comes.

Fine-tuning then begins from what the encoder knows already: one pass does what two did from a random head, and few rows
cannot leave it worse than frozen.
"""

import numpy as np
import torch

from textpare.classifier.preparing import Prepared
from textpare.linear.solvers import fit_by_loss
from textpare.networks.network import Network, batched_logits

_FEWEST_ROWS, _ROWS_A_LABEL, _MOST_ROWS = 400, 20, 8_000
_ROWS_TO_MOVE_FREELY = 50  # a label
_FOR_PAIRS = 0.1  # whose vectors are three times as long
_FOR_A_SCORE = 0.01  # which, unlike a class, is spoiled by any shift in the output


def start_head(network: Network, prepared: Prepared) -> float:
    """Returns the share of its rate that the head should learn at: with few rows it would only lose what it has."""
    ids, task = prepared.ids["train"], prepared.task
    wanted = min(_MOST_ROWS, max(_FEWEST_ROWS, _ROWS_A_LABEL * task.width))
    rows = np.sort(np.random.default_rng(0).permutation(len(ids))[:wanted])
    vectors = batched_logits(network.encoder, [ids[row] for row in rows], network.encoder.pad_id)
    weights = torch.tensor(fit_by_loss(vectors, prepared.targets("train")[0][rows], task))
    network.head.load_state_dict({"weight": weights[:-1].T, "bias": weights[-1]})
    network.train()
    prepared.frozen = vectors if len(rows) == len(ids) else None
    share = _FOR_A_SCORE if not task.labels else _FOR_PAIRS if prepared.dataset.columns.pair else 1
    return share * min(1.0, len(ids) / task.width / _ROWS_TO_MOVE_FREELY) ** 2
