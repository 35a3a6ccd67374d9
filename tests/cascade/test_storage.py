"""A cascade, saved and loaded."""

import json
from dataclasses import replace

from tests.cascade.toys import WordScorer, three_stages
from textpare.cascade.blend import Blend
from textpare.cascade.cascade import Cascade
from textpare.cascade.model import CascadeModel
from textpare.cascade.scorer import LoadContext
from textpare.cascade.storage import load_cascade, save_cascade
from textpare.resources import ResourceTracker
from textpare.tasks.tags import Tagging


def saved_and_loaded(cascade, folder):
    save_cascade(cascade, folder)
    context = LoadContext(folder, ResourceTracker(), {}, {"word": WordScorer}.get)
    return load_cascade(json.loads((folder / "cascade.json").read_text()), context)


def test_a_loaded_cascade_gives_the_same_answers(tmp_path):
    texts = ["3 -9 -9", "1 -4 9", "1 -1.5 2", "1 -0.5 fails"]
    cascade = three_stages()
    loaded = saved_and_loaded(cascade, tmp_path)
    assert CascadeModel(cascade=loaded).predict(texts) == CascadeModel(cascade=cascade).predict(texts)
    assert [stage.threshold for stage in loaded.stages] == [stage.threshold for stage in cascade.stages]


def test_fitted_decision_rules_and_offsets_are_kept(tmp_path):
    rule = Tagging(["a", "b"], rates=[0.1, 0.4], thresholds=[-1.0, 0.5], curve=[0.9, 0.2], weights=[2.0, 0.5])
    stage = replace(
        three_stages().stages[0],
        blend=Blend({"small": 0.5}, [0.25, -0.25]),
        decision_rule=rule,
        baselines={"small": replace(rule, thresholds=[2.0, 3.0])},
    )
    assert saved_and_loaded(Cascade((stage,)), tmp_path).stages == (stage,)
