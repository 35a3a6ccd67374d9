from types import SimpleNamespace

from textpare.datamodules.batching import Batches


def test_spread_rows_come_once_in_all_and_the_others_in_every_epoch():
    batches = Batches([5] * 22, 4, None, seed=0, spread_rows=12, epochs=3)
    progress = SimpleNamespace(batch_progress=SimpleNamespace(current=SimpleNamespace(ready=0)))
    seen = []
    for epoch in range(3):
        batches.trainer = SimpleNamespace(current_epoch=epoch, fit_loop=SimpleNamespace(epoch_loop=progress))
        assert len(list(batches)) == len(batches) == 4
        seen += [row for batch in batches for row in batch]
    assert sorted(seen) == sorted([*range(10)] * 3 + [*range(10, 22)])
