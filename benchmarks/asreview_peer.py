"""ASReview's default model on one screening. `benchmarks.rare` runs this file in ASReview's own environment.

It reads `texts`, `labels` and the indices of the `known` rows as JSON, and prints the order in which it reads them.
"""

import json
import os
import sys
import tempfile

if __name__ == "__main__":
    os.chdir(tempfile.gettempdir())  # importing ASReview leaves a cache in the working folder
    import pandas as pd
    from asreview import ActiveLearningCycle, Simulate
    from asreview.models.models import get_ai_config

    task = json.load(sys.stdin)
    cycle = ActiveLearningCycle.from_meta(get_ai_config()["value"])
    cycle.n_query = task["batch_rows"]
    records = pd.DataFrame({"title": "", "abstract": task["texts"]})
    simulation = Simulate(records, task["labels"], cycle, print_progress=False)
    simulation.label(task["known"])
    simulation.review()
    print(json.dumps(simulation._results["record_id"].astype(int).tolist()))
