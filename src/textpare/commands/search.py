"""Find the recipe for minimizing your texts that scores best on the validation rows, and save its run."""

import time

from textpare.commands.flags import Parser, check_study_flags, study_parser
from textpare.errors import require
from textpare.studies.recipe_lists import ALWAYS, LISTS, parse_recipes
from textpare.studies.trials import SharedSettings


def parser() -> Parser:
    parser = study_parser("search", __doc__)
    parser.add_argument("--minutes", type=float, metavar="N", help="start no trial that would end later than this")
    parser.add_argument(
        "--strategy",
        choices=["halving", "paper", "exhaustive"],
        default="halving",
        help="halving (default): rank the recipes by a quick linear model, then fine-tune the best and stop those that "
        "fall behind; paper: grow one recipe step by step; exhaustive: fine-tune them all",
    )
    parser.add_argument(
        "--recipes", metavar="A,B", help=f"recipes, or the lists {' and '.join(LISTS)}; default: both lists"
    )
    parser.add_argument(
        "--max_trials",
        type=int,
        metavar="N",
        help=f"the most recipes to fine-tune, {', '.join(ALWAYS)} among them; default: 7 for halving, 35 for paper",
    )
    return parser


def run(arguments: list[str]) -> None:
    start = time.monotonic()
    flags, overrides = parser().parse_known_args(arguments)
    check_study_flags(flags)
    require(flags.minutes is None or flags.minutes > 0, "--minutes must be more than 0.")
    require(
        flags.max_trials is None or flags.max_trials >= len(ALWAYS),
        f"--max_trials must be {len(ALWAYS)} or more, since {', '.join(ALWAYS)} always take part.",
    )
    require(not flags.recipes or flags.strategy != "paper", "--strategy paper makes its own recipes: drop --recipes.")
    shared = SharedSettings(flags.config, overrides)
    recipes = parse_recipes(flags.recipes or ",".join(LISTS))
    always_tried = [*ALWAYS, *parse_recipes(shared.settings.get("data.recipe", ALWAYS[0]))]
    if "full" in recipes:  # the proxy cannot rank it, since it has a token budget of its own
        always_tried.append("full")

    from textpare.training.search import Search

    deadline = None if flags.minutes is None else start + 60 * flags.minutes
    Search(shared, flags, deadline).run(list(dict.fromkeys(always_tried)), recipes)
