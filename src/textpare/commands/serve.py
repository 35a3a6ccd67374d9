"""Answer HTTP requests with a model. If TEXTPARE_TOKEN is set, they must bring it as a bearer token."""

from contextlib import suppress

from textpare.commands.flags import Parser, locations
from textpare.errors import require
from textpare.listening import check_port
from textpare.serving.http.settings import Settings

_LIMITS = {
    "max_bytes": "the most bytes in a request's body",
    "max_texts": "the most texts in a request",
    "max_waiting": "the most requests that wait for a worker; further ones get status 503",
    "keep_alive": "the seconds that an idle connection stays open, which must exceed a load balancer's",
}


def parser() -> Parser:
    parser = Parser("serve", __doc__, epilog="The flags shared with `predict` are defaults that a request can change.")
    parser.add_model()
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s, for this machine alone")
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s; 0 takes a free one")
    parser.add_argument(
        "--workers", type=int, default=1, metavar="N", help="processes, each with its copy of the model"
    )
    for name, description in _LIMITS.items():
        default = getattr(Settings, name)
        parser.add_argument(
            f"--{name}", type=int, default=default, metavar="N", help=f"{description}; default: {default}"
        )
    parser.add_argument(
        "--root_path", default="", metavar="PATH", help="the prefix under which a proxy shows the routes, such as /api"
    )
    parser.add_answering()
    parser.add_locations()
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    for name in ("workers", *_LIMITS):
        require(getattr(flags, name) > 0, f"--{name} must be 1 or more.")
    check_port(flags.port)
    require(
        flags.workers == 1 or flags.max_calls is None, "--max_calls counts one process's calls: leave out --workers."
    )

    from textpare.serving.http.server import serve
    from textpare.serving.output_spec import FLAGS

    def announce(url: str) -> None:
        print(f"Serving {flags.run} at {url}. POST to /predict; /docs describes it.", flush=True)

    request_defaults = {name: getattr(flags, name) for name in FLAGS}
    limits = {name: getattr(flags, name) for name in _LIMITS}
    root_path = f"/{flags.root_path.strip('/')}".rstrip("/")
    settings = Settings(flags.run, request_defaults, locations(flags), **limits, root_path=root_path)
    with suppress(KeyboardInterrupt):  # which is how a server is meant to end
        serve(settings, flags.host, flags.port, flags.workers, announce)
