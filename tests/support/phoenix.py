"""A real Phoenix for the whole test session, a real browser, and runs to publish."""

import shutil
import time
import uuid

import httpx
import pytest

from evalkit.phoenix import Phoenix, connect, embedded
from evalkit.records import Provenance, RunInfo
from evalkit.runs.folder import Run


@pytest.fixture(scope="session")
def phoenix_home(tmp_path_factory):
    """The EVALKIT_HOME of the session's embedded Phoenix, which is running."""
    home = tmp_path_factory.mktemp("phoenix-home")
    with pytest.MonkeyPatch.context() as patch:
        use_home(patch, home)
        patch.setenv("OPENAI_API_KEY", "sk-for-the-provider-only")
        url = connect().url
    yield home, url
    with pytest.MonkeyPatch.context() as patch:
        use_home(patch, home)
        embedded.stop()


@pytest.fixture
def phoenix(phoenix_home, monkeypatch, tmp_path):
    """The session's Phoenix. Commands, in this process or another, find it through the environment."""
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", phoenix_home[1])
    monkeypatch.setenv("EVALKIT_HOME", str(tmp_path / "home"))
    return Phoenix(phoenix_home[1])


@pytest.fixture(scope="module")
def browser():
    """Chromium. Playwright keeps an event loop running, so a module that uses this cannot `asyncio.run`."""
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    with playwright.sync_playwright() as driver:
        if not (program := program or shutil.which(driver.chromium.executable_path)):
            pytest.skip("no Chromium on PATH; install it, or run `playwright install chromium`")
        chromium = driver.chromium.launch(executable_path=program)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1700, "height": 1100})
    context.set_default_timeout(60_000)
    yield context.new_page()
    context.close()


def use_home(patch, home):
    patch.setenv("EVALKIT_HOME", str(home))
    patch.setenv("PHOENIX_PORT", "0")
    patch.delenv("PHOENIX_COLLECTOR_ENDPOINT", raising=False)


def make_run(path, turns, *, write=True, cases=None, provenance=None, **info):
    """A run of these turns' cases, by default in a suite of its own."""
    own = list({item.case.id: item.case for item in turns}.values())
    defaults = {
        "suite": f"shop-{uuid.uuid4().hex[:8]}",
        "variant": path.name,
        "name": path.name,
        "case_ids": [case.id for case in own],
        "repetitions": max(item.turn.repetition for item in turns),
        "provenance": Provenance(**provenance or {}),
    }
    run = Run.create(path, RunInfo(**{**defaults, **info}), own if cases is None else cases)
    for item in turns if write else ():
        run.append(item)
    return run


def get(phoenix, path, **query):
    headers = {"authorization": f"Bearer {phoenix.api_key}"} if phoenix.api_key else {}
    answer = httpx.get(f"{phoenix.url}/v1/{path}", params=query, headers=headers, timeout=30, trust_env=False)
    body = answer.raise_for_status().json()
    return body["data"] if isinstance(body, dict) else body


class Stored:
    """What Phoenix holds of a published run, read by other endpoints than the publisher's own."""

    def __init__(self, published):
        phoenix, project = published.phoenix, f"projects/{published.project_id}"
        found = get(phoenix, f"{project}/spans", limit=1000, order="asc")
        self.spans = [span for span in found if span["attributes"]["metadata.run"] == published.tally.info.id]
        self.roots = [span for span in self.spans if not span["parent_id"]]
        self.runs = get(phoenix, f"experiments/{published.experiment['id']}/json")
        ids = [span["context"]["span_id"] for span in self.spans]
        self.annotations = get(phoenix, f"{project}/span_annotations", span_ids=ids, limit=10_000)

    def root(self, case_id):
        (span,) = (span for span in self.roots if span["attributes"]["metadata.case"] == case_id)
        return span

    def marks(self, span):
        """(label, score) by name, and for votes by name and number."""
        return {
            row["name"] + row["identifier"].replace("evalkit", ""): (
                row["result"]["label"],
                row["result"]["score"],
            )
            for row in self.annotations
            if row["span_id"] == span["context"]["span_id"]
        }

    def evaluations(self, case_id):
        (run,) = (run for run in self.runs if run["trace_id"] == self.root(case_id)["context"]["trace_id"])
        return {row["name"]: (row["label"], row["score"]) for row in run["annotations"]}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result
