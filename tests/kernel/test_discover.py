"""Discovery, through packages with real metadata in a folder that stands in for site-packages."""

import importlib
import importlib.metadata
import subprocess
import sys

import pytest

import parsimony
from parsimony import connector, discover

PROVIDER = """
from parsimony import Connectors, OutputSpec, connector
from parsimony.catalog.search import make_local_search_connector

fetch = connector(name=f"{__name__}_fetch", description="Fetch.")(lambda api_key="": api_key)
search = make_local_search_connector(
    provider=__name__, default_url="hf://x", catalog_url_env_var="X", tags=[], description="Search.",
    build_catalog=None, output=OutputSpec(columns=[]),
)
CONNECTORS = Connectors([fetch, search])
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a provider. Those of the real environment are out of sight."""

    def entry_points(group):
        found = importlib.metadata.distributions(path=[str(tmp_path)])
        return [point for dist in found for point in dist.entry_points.select(group=group)]

    def write(name, module, source=PROVIDER):
        path = tmp_path / f"{module.replace('.', '/')}.py"
        info = tmp_path / f"{module}-1.2.dist-info"
        path.parent.mkdir(exist_ok=True)
        path.write_text(source)
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {module}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[parsimony.providers]\n{name} = {module}\n")
        importlib.invalidate_caches()
        importlib.metadata.MetadataPathFinder().invalidate_caches()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(discover, "entry_points", entry_points)
    discover._scan_once.cache_clear()
    yield write
    discover._scan_once.cache_clear()
    for module in [name for name in sys.modules if name.startswith("demo_")]:
        del sys.modules[module]


def test_listing_providers_imports_none(install):
    install("one", "demo_one")
    assert list(discover.iter_providers()) == [discover.Provider("one", "demo_one", "demo_one", "1.2")]
    assert "demo_one" not in sys.modules


def test_load_imports_only_the_named_providers(install):
    install("one", "demo_one")
    install("two", "demo_two")
    assert discover.load("one").names() == ["demo_one_fetch", "demo_one_search"]
    assert "demo_two" not in sys.modules
    with pytest.raises(LookupError, match=r"\['three'\] are not installed; installed: \['one', 'two'\]"):
        discover.load("one", "three")


def test_two_packages_may_not_share_a_name(install):
    install("one", "demo_one")
    install("one", "demo_two")
    with pytest.raises(RuntimeError, match="demo_two"):
        discover.iter_providers()


def test_a_provider_must_export_a_collection(install):
    install("one", "demo_one", "CONNECTORS = []")
    with pytest.raises(TypeError, match="demo_one must export CONNECTORS"):
        discover.load("one")


def test_load_all_skips_a_broken_provider_unless_all_are(install, caplog):
    assert len(discover.load_all()) == 0
    install("broken", "demo_broken", "import demo_absent")
    with pytest.raises(RuntimeError, match="demo_absent"):
        discover.load_all()
    caplog.clear()
    install("one", "demo_one")
    assert discover.load_all().names() == ["demo_one_fetch", "demo_one_search"]
    assert "'broken'" in caplog.text


def test_a_directly_imported_connector_knows_its_provider(install):
    for name in ("one", "two", "three"):
        install(name, f"demo_{name}")
    one, two = importlib.import_module("demo_one"), importlib.import_module("demo_two")
    connectors = [one.fetch, one.fetch.bind(api_key="k"), one.search, two.search.bind(limit=1)]
    assert [discover.provider_of(item) for item in connectors] == ["one", "one", "one", "two"]
    assert discover.provider_of(connector(description="Mine.")(lambda: 1)) is None
    assert "demo_three" not in sys.modules


def test_a_provider_in_a_submodule_does_not_claim_its_siblings(install, tmp_path):
    install("inner", "demo_app.inner")
    (tmp_path / "demo_app" / "inner_tools.py").write_text(PROVIDER)
    assert discover.provider_of(importlib.import_module("demo_app.inner").fetch) == "inner"
    assert discover.provider_of(importlib.import_module("demo_app.inner_tools").fetch) is None


def test_entry_points_are_scanned_once(install, monkeypatch):
    install("one", "demo_one")
    fetch = importlib.import_module("demo_one").fetch
    discover.provider_of(fetch)
    monkeypatch.setattr(discover, "entry_points", None)
    assert discover.provider_of(fetch) == "one"


def test_the_root_function_does_not_hide_the_submodule_of_its_name():
    from parsimony.connector import Connectors

    assert (Connectors, callable(parsimony.connector)) == (parsimony.Connectors, True)


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("parsimony", {"parsimony.catalog", "httpx", "bm25s"}),
        ("parsimony.catalog.search, parsimony.embedder, parsimony.testing", {"bm25s", "pytest", "torch"}),
    ],
)
def test_imports_stay_light(modules, unwanted):
    script = f"import sys, {modules}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dagster", "duckdb", *unwanted}.intersection(imported)
