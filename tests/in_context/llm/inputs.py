"""A `predict` command, and labels that are easily mistaken for each other."""

LABELS = ["card", "card_lost", "positive", "very positive", "1", "10"]
PREDICT = ["predict", "--run=run", "--input=new.csv", "--output=out.csv", "--overwrite"]
