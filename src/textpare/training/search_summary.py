"""Printing a search's results."""

from textpare.notices import warn
from textpare.reporting.summary import next_command, score_lines
from textpare.reporting.tables import Table
from textpare.training.search_folder import SEARCH_FILE
from textpare.training.search_results import BASELINE, NOT_TRIED, SearchResults, signed_score
from textpare.training.search_winner import Choice


def print_summary(results: SearchResults, choice: Choice) -> None:
    """Print the ranking, the winner and the grounds for it, the winner's scores, and the command to run next."""
    _print_ranking(results, choice.winner)

    metrics = results.outcomes[choice.winner].metrics
    print(f"\nThe winner on {metrics['val/rows']:,.0f} validation rows is {choice.winner}.")
    if choice.verdict is not None:
        print(choice.verdict.sentence(choice.leader, results.default, by_the_paper=results.follows_paper))
    gain_over_baseline = results.scores[choice.winner] - results.baseline_score(choice.winner)
    if signed_score(results.task, gain_over_baseline) <= 0:
        print("No recipe beats the TF-IDF baseline there.")
    if any(outcome.state == "skipped" for outcome in results.outcomes.values()):
        warn("Some trials were skipped for lack of time. Raise --minutes to try them.")
    print("\n".join([*score_lines(metrics), f"Run folder: {results.folder}", next_command(results.folder)]))


def _print_ranking(results: SearchResults, winner: str) -> None:
    """Print a table of the recipes that had a trial and of the TF-IDF baseline, and count the recipes that had none."""
    columns = ["recipe", results.metric, "proxy", "trial"]
    if not results.proxy_scores:
        columns.remove("proxy")
    table_rows = []
    untried_count = 0
    for row in results.ranking(winner):
        if row["trial"] == NOT_TRIED:
            untried_count += 1
            continue
        if row["recipe"] == BASELINE:
            row = row | {"recipe": "TF-IDF baseline"}
        table_rows.append([row[column] for column in columns])
    print(Table(columns, table_rows).as_text())
    if untried_count:
        print(f"The proxy ranked {untried_count} more recipes lower: see {results.folder / SEARCH_FILE}.")
