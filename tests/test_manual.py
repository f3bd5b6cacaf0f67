"""The manual's examples run, a page at a time, in a folder that holds the simulated files which they name."""

import ast
import inspect
import json
import os
import re
import shlex
import shutil
from datetime import UTC, datetime
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import duckdb
import numpy as np
import pytest
from typer import Context
from typer.main import get_command

import cloudtracks
from cloudtracks import analysis
from cloudtracks.cli.app import app
from cloudtracks.demo.history import History
from cloudtracks.demo.history_catalogue import write_history
from cloudtracks.detect.bundle import STARTER
from cloudtracks.images import write_image
from cloudtracks.modis.names import GranuleName
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.simulate.archive import Archive
from cloudtracks.simulate.cloud_product import simulate_clouds, write_clouds
from tests.drawn import command
from tests.manual import ROOT, examples, pages, quoted

PAGES = pages()
EXAMPLES = {name: found for name, page in PAGES.items() if (found := list(examples(page)))}
# An example that matches one of these is not run. Its imports, arguments and options are still checked.
NOT_RUN = {
    r"^cloudtracks (patterns )?(train|benchmark)|\b(train\w*|run_benchmark)\(": "It trains, often for hours.",
    r"\badapt\(": "It trains for minutes. See tests/training/test_adapting.py.",
    r"^cloudtracks patterns |PatternModel|(predict|score)_files": "It needs a trained pattern model.",
    r"--patterns |pattern_sums": "It needs a pattern model. See tests/scan and tests/catalogue.",
    r"--patterns?\b|--(by|kind) pattern|pattern_frequency|plot_patterns": "It needs a mapped catalogue.",
    r"^cloudtracks check$|run_check\(": "It needs the real granule. See tests/check.",
    r"^cloudtracks check-gpu|check_gpu\(": "It takes over a minute. See tests/check.",
    r"^cloudtracks demo --history": "It takes over a minute. The folder holds a shorter history.",
    r"^cloudtracks review (?!.*--scores)": "It serves a page until it is stopped. See tests/review.",
    r"--start 2002 --end 2021": "It searches 240 months.",
    r"s3://|--scheduler": "It needs a bucket or a cluster. See tests/unattended.",
    r"\bscan_archive\b|flows\.completeness": "It starts a Prefect server, which is slow. See tests/flows.",
    r"^cloudtracks ships .*--winds|match_ships\(": "It needs an extra. See tests/ships.",
    r"--by age|\b(read_ships|ship_shares|chance_matches|link_changes)\(": "It needs ships. See tests/ships.",
    r"^(docker|kubectl|sbatch|dask|prefect) ": "It needs a server or a cluster.",
    r"^(make|pip|uv|python|export|\.) ": "It installs, builds, measures or sets up a shell.",
}
# What the examples of these modules take as given.
GIVEN = {
    "cloudtracks/earthdata/fetch.py": EXAMPLES["cloudtracks/earthdata/search.py"][0][1],
    "cloudtracks/scan/summary.py": "from cloudtracks.scan import scan\n"
    "settings = ScanSettings(source='downloads', out='catalogue')",
}
CODE = ("sh", "python", "sql")
PROGRAM = get_command(app)
GRANULES = [
    GranuleName(product, datetime(*start, tzinfo=UTC), "061", "2018059014343")
    for product, start in [
        ("MYD021KM", (2016, 6, 26, 21, 30)),
        ("MOD021KM", (2016, 6, 26, 19, 55)),
        ("MOD021KM", (2020, 6, 26, 19, 55)),
    ]
]


def is_run(text):
    return not any(re.search(pattern, text) for pattern in NOT_RUN)


def runnable(name):
    return [(language, text) for language, text in EXAMPLES[name] if language in CODE and is_run(text)]


def namespace(name):
    """A docstring's example may use its module's names and the everyday ones. A page must import its own."""
    if name.endswith(".md"):
        return {}
    module = import_module(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    everyday = {each: getattr(cloudtracks, each) for each in cloudtracks.__all__}
    return {"cloudtracks": cloudtracks} | everyday | vars(module)


def find_command(words):
    """The context of the command that the words after `cloudtracks` name, and the words that are left."""
    context = Context(PROGRAM)
    while words and words[0] in getattr(context.command, "commands", ()):
        context, words = Context(context.command.commands[words[0]], context, words[0]), words[1:]
    return context, words


def check_deployment(name, words):
    yaml, flows = pytest.importorskip("yaml"), {}
    pytest.importorskip("prefect")
    for deployment in yaml.safe_load((ROOT / "prefect.yaml").read_text("utf-8"))["deployments"]:
        flow = resolve_name(deployment["entrypoint"].replace(".py", "").replace("/", "."))
        flows[f"{flow.name}/{deployment['name']}"] = flow
    given = {word.split("=")[0] for flag, word in pairwise(words) if flag == "-p"}
    assert given <= set(inspect.signature(flows[name].fn).parameters)


def check_shell(line):
    match shlex.split(line):
        case ["cloudtracks", *words]:
            context, words = find_command(words)
            context.command.make_context(context.info_name, words)
        case ["make", "stack", arguments]:
            check_shell(f"python deploy/stack.py {arguments.removeprefix('ARGS=')}")
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text("utf-8"), line
        case ["python", "deploy/stack.py", *words]:
            options = inspect.signature(resolve_name("deploy.stack:main")).parameters
            assert {word[2:].replace("-", "_") for word in words if word.startswith("--")} <= set(options)
        case ["python", "-m", module, *_]:
            assert (ROOT / f"{module.replace('.', '/')}.py").exists(), line
        case ["python", script, *_]:
            assert (ROOT / script).exists(), line
        case _:
            assert not is_run(line), f"Nothing runs this, and NOT_RUN gives no reason: {line}"


def check_python(code, names):
    """Import what the code imports, and hold its calls of those names to their signatures."""
    tree = ast.parse(code)
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    exec(ast.unparse(ast.Module(imports, [])), names)
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and (function := names.get(ast.unparse(call.func))):
            inspect.signature(function).bind(*call.args, **{word.arg: word for word in call.keywords})


@pytest.mark.parametrize("name", [name for name in PAGES if name.endswith(".md")])
def test_commands_have_the_options_that_a_page_gives_them(name):
    for language, text in EXAMPLES.get(name, ()):
        assert language in (*CODE, "text", "json", "yaml")
        if language == "sh":
            check_shell(text)
    for text in quoted(PAGES[name]):
        words = text.removeprefix("cloudtracks ").split()
        context, rest = find_command(words)
        if context.parent:
            known = {o for p in context.command.get_params(context) for o in (*p.opts, *p.secondary_opts)}
            assert {word for word in rest if word.startswith("--")} <= known, text
        elif re.match(r"(make|python) \S", text):
            check_shell(text)
        else:
            assert not re.match(r"cloudtracks [a-z]", text), f"No such command: {text}"


def test_the_deployments_exist_and_take_their_parameters():
    runs = re.findall(r"prefect deployment run ([^\s`]+)([^\n`]*)", "\n".join(PAGES.values()))
    assert runs
    for name, words in runs:
        check_deployment(name, words.split())


@pytest.mark.slow
def test_python_that_is_not_run_fits_what_it_calls():
    for extra in ("prefect", "torch"):
        pytest.importorskip(extra)
    for name, found in EXAMPLES.items():
        for language, code in found:
            if language == "python" and not is_run(code):
                check_python(code, namespace(name))


@pytest.fixture(scope="module")
def originals(tmp_path_factory, one_track):
    """The folder, and an archive with the same granules."""
    folder = tmp_path_factory.mktemp("manual")
    with Archive() as archive:
        for name in GRANULES:
            granule, corners = one_track.granule(name), one_track.overpass.corners()
            clouds = simulate_clouds(np.random.default_rng(0), granule.swath, one_track.scene.plumes, -0.15)
            archive.add(granule.write(folder / "downloads"), corners)
            archive.add(write_clouds(folder / "mod06", name, clouds), corners)
        shutil.copy(folder / "downloads" / GRANULES[0].filename, folder)
        scan(ScanSettings(source=folder / "downloads", out=folder / "catalogue", workers=1))
        cloudtracks.sample_clouds(folder / "catalogue", source=folder / "mod06")
        write_history(folder / "history" / "catalogue", History(months=[6], days=[1, 11, 21]))
        shutil.copytree(STARTER, folder / "my-model")
        picture = cloudtracks.read_composite(folder / GRANULES[0].filename)
        for name in ("scene.png", "pictures/scene.png", "composites/scene.png"):
            write_image(folder / name, picture)
        cloudtracks.export(folder / "catalogue", folder / "found", "labelme")
        for path in shutil.copytree(folder / "found", folder / "labels").glob("*.json"):
            path.write_text(json.dumps(json.loads(path.read_text()) | {"flags": {"checked": True}}))
        shutil.copytree(folder / "labels", folder / "corrected")
        yield folder, archive


@pytest.fixture
def folder(originals, tmp_path, monkeypatch, offline):
    source, archive = originals
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "work"))
    monkeypatch.setattr("cloudtracks.analysis.completeness.sample.MOST_ROUNDS", 1)  # to save time
    with patch.dict(os.environ, archive.environment):
        yield Path.cwd()


@pytest.mark.slow
@pytest.mark.xdist_group("manual")
@pytest.mark.parametrize("name", [name for name in EXAMPLES if runnable(name)])
def test_the_examples_run(name, folder, monkeypatch, capsys):
    exec(GIVEN.get(name, ""), names := namespace(name))
    for language, text in runnable(name):
        if language == "sh":
            status, printed = command(monkeypatch, capsys, *shlex.split(text)[1:])
            assert status == 0, f"{text}\n{printed}"
        elif language == "sql":
            assert duckdb.connect().sql(text).fetchall(), text
        else:
            exec(compile(text, f"an example in {name}", "exec"), names)


@pytest.mark.slow
@pytest.mark.xdist_group("manual")
def test_the_examples_for_other_tools_agree_with_ours(folder, monkeypatch):
    monkeypatch.chdir(folder / "history")
    names, found = {}, EXAMPLES["catalogue.md"]
    for code in (text for language, text in found if language == "python" and "cloudtracks" not in text):
        exec(code, names)
    queries = [text for language, text in found if language == "sql" and is_run(text)]
    monthly, profile = (duckdb.connect().sql(text).df() for text in queries)
    ours = analysis.rates("catalogue", "month").dropna(subset="rate")
    assert monthly.rate.tolist() == pytest.approx(ours.rate.tolist())
    assert profile.segments.sum() == analysis.read_segments("catalogue").head_known.sum()
    tracks = analysis.read_tracks("catalogue", regions="-180,20,-120,45", start=2016, end=2016)
    assert len(names["tracks"]) == len(tracks) > 0
    june = analysis.density("catalogue", start="2016-06", end="2016-06", platforms="terra")
    assert float(names["rate"].max()) == pytest.approx(float(june.rate.max()))
