import os
import signal
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from tests import tiny
from tests.scripted import COLOURS, ScriptedServer
from textpare.cache import cache_folder
from textpare.commands.main import main

os.environ.update(WANDB_MODE="offline", HF_HUB_DISABLE_TELEMETRY="1", TOKENIZERS_PARALLELISM="false")
os.environ["TEXTPARE_FP32"] = "1"  # so that the figures that tests compare are the same on every CPU
os.environ.pop("OPENAI_API_KEY", None)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with Ctrl-C ignored
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
DOWNLOADS = cache_folder()


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def error(self):
        """The one message of a user's mistake."""
        assert self.status == 2, self.err
        assert "Traceback" not in self.err
        (message,) = [line for line in self.err.splitlines() if line.startswith("error: ")]
        return message


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own working folder and cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEXTPARE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def cli(capsys):
    def run(*arguments, ok=True):
        capsys.readouterr()
        result = Result(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert result.status == 0 or not ok, result.err
        return result

    return run


@pytest.fixture(scope="session")
def pipeline():
    """spaCy's real pipeline, downloaded once into the user's cache."""
    from textpare.context.pipeline import DEFAULT_PIPELINE, find_pipeline

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTPARE_CACHE", str(DOWNLOADS))
        return find_pipeline(DEFAULT_PIPELINE)


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return tiny.encoder(tmp_path_factory.mktemp("models") / "tiny-bert")


@pytest.fixture(scope="session")
def llms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llms")
    return {kind: tiny.llm(folder / f"tiny-{kind}", kind) for kind in ("llama", "gpt2", "t5", "bart")}


@pytest.fixture
def topics(tmp_path):
    return tiny.write_csv(tmp_path / "topics.csv", tiny.topic_rows(90))


@pytest.fixture
def fit(cli, backbone, topics):
    """Fit the classifier on a tiny backbone into `run`. Later flags win."""
    return lambda *flags, ok=True: cli("fit", *tiny.fit_flags(backbone, topics), "--run=run", *flags, ok=ok)


def fit_shared_run(folder, backbone, name, rows, *flags):
    train = tiny.write_csv(folder / name, rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTPARE_CACHE", str(folder / "cache"))
        assert main(["fit", *tiny.fit_flags(backbone, train), f"--run={folder / 'run'}", *flags]) == 0
    return folder / "run"


@pytest.fixture(scope="session")
def trained(tmp_path_factory, backbone):
    """A finished classifier run, not to be changed."""
    return fit_shared_run(tmp_path_factory.mktemp("trained"), backbone, "topics.csv", tiny.topic_rows(90))


@pytest.fixture(scope="session")
def rare_run(tmp_path_factory, backbone):
    """A finished run of `fast` with a rare class, not to be changed."""
    return fit_shared_run(tmp_path_factory.mktemp("rare"), backbone, "mail.csv", tiny.rare_rows(1500), "--config=fast")


@pytest.fixture(scope="session")
def table_run(tmp_path_factory, backbone):
    """A finished classifier run with feature columns, not to be changed."""
    flag = f"--data.feature_columns={tiny.FEATURES}"
    return fit_shared_run(tmp_path_factory.mktemp("table"), backbone, "table.csv", tiny.table_rows(400), flag)


@pytest.fixture(scope="session")
def exported(trained):
    """Its int8 export, not to be changed."""
    assert main(["export", f"--run={trained}", f"--output={trained.parent / 'export'}", "--int8"]) == 0
    return trained.parent / "export"


@pytest.fixture
def server(monkeypatch):
    from textpare.in_context.llm.server import ServerLLM

    monkeypatch.setattr(ServerLLM, "backoff", 0.01)
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def fit_icl(cli, backbone, topics, server):
    """Fit an in-context preset against the scripted server into `run`."""

    def run(*flags, config="sicl_free", ok=True):
        llm = ["--data.llm=scripted", f"--data.base_url={server.url}", f"--data.embedder={backbone}"]
        return cli("fit", "--config", config, *tiny.fit_flags(backbone, topics), *llm, "--run=run", *flags, ok=ok)

    return run


@pytest.fixture
def fake_gpu(monkeypatch):
    """A stand-in for the driver, and `sys`, through which a module that is given it finds a torch that uses it."""
    import pynvml

    waits = []
    process = SimpleNamespace(pid=os.getpid(), usedGpuMemory=9 * 2**20)
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        memory_allocated=lambda: 2**20,
        max_memory_allocated=lambda: 5 * 2**20,
        memory_reserved=lambda: 8 * 2**20,
        reset_peak_memory_stats=lambda: None,
        current_device=lambda: 0,
        get_device_properties=lambda _: SimpleNamespace(uuid="fake"),
        synchronize=lambda: waits.append(1),
    )
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", {"GPU-fake": "handle"}.get)
    used_by_version = {None: 500 * 2**20, pynvml.nvmlMemory_v2: 20 * 2**20}  # the first counts the driver's reserve
    monkeypatch.setattr(
        pynvml, "nvmlDeviceGetMemoryInfo", lambda _, version=None: SimpleNamespace(used=used_by_version[version])
    )
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda _: [process])
    modules = {"torch": SimpleNamespace(cuda=cuda)}
    return SimpleNamespace(sys=SimpleNamespace(modules=modules), process=process, waits=waits)


@pytest.fixture(scope="session")
def vision_models(tmp_path_factory):
    """The folders of a tiny image encoder and a tiny vision-language model."""
    folder = tmp_path_factory.mktemp("vision")
    return tiny.image_encoder(folder / "encoder"), tiny.vision_llm(folder / "llm")


@pytest.fixture
def fit_images(fit_icl, server, vision_models):
    """Fit on coloured squares, against a scripted server that names each square's colour."""
    tiny.write_images("squares", 40)
    server.script = lambda asked: asked.answer_for(COLOURS[asked.images[-1].getpixel((5, 5))])
    flags = ["--data.train=squares", f"--data.embedder={vision_models[0]}", "--data.shots=2"]
    return lambda *more, **options: fit_icl(*flags, *more, **options)
