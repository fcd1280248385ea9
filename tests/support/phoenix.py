"""A real Phoenix for the whole test session, a real browser, and runs to publish."""

import contextlib
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from evalkit._util.threads import wait_for
from evalkit.phoenix.publisher import publish
from evalkit.phoenix.server import ADDRESS_VARIABLES, Phoenix, connect, stop_embedded
from evalkit.records import (
    NO_TOOL,
    Call,
    Decision,
    Finding,
    Narrowing,
    Provenance,
    Result,
    Rule,
    RunInfo,
    Setup,
    Step,
    Tool,
    Usage,
)
from evalkit.runs.folder import Run
from tests.support.scored import scored

NO_LIVE_REFRESH = """localStorage.setItem("arize-phoenix-preferences",
  JSON.stringify({state: {traceStreamingEnabled: false}, version: 0}))"""
HTTP = httpx.Client(
    timeout=60, trust_env=False, verify=False, limits=httpx.Limits(max_keepalive_connections=0)
)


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
        stop_embedded()


@pytest.fixture
def phoenix(phoenix_home, monkeypatch, tmp_path):
    """The session's Phoenix. Commands, in this process or another, find it through the environment."""
    use_home(monkeypatch, tmp_path / "home")
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", phoenix_home[1])
    return Phoenix(phoenix_home[1])


@pytest.fixture
def embedded_phoenix(phoenix):
    """The same server, known to be the embedded one, so that its bulk routes are used."""
    return Phoenix(phoenix.url, embedded=True)


@pytest.fixture(params=["bulk routes", "usual endpoints"])
def server(request, phoenix, embedded_phoenix):
    """The session's Phoenix, written to in each of the two ways."""
    return embedded_phoenix if request.param == "bulk routes" else phoenix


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


@pytest.fixture(scope="module")
def browser_profile(browser):
    """Shared by a module's pages, so that Phoenix's scripts are fetched and compiled once."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    # Phoenix's live refresh restarts a table's first drawing every two seconds: for ever, on a busy machine.
    context.add_init_script(NO_LIVE_REFRESH)
    context.set_default_timeout(60_000)
    yield context
    context.close()


@pytest.fixture
def page(browser_profile):
    with browser_profile.new_page() as opened:
        yield opened


def use_home(patch, home):
    patch.setenv("EVALKIT_HOME", str(home))
    patch.setenv("PHOENIX_PORT", "0")
    for variable in ADDRESS_VARIABLES:
        patch.delenv(variable, raising=False)


def make_run(path, turns, *, write=True, cases=None, provenance=None, **info):
    """A run of these turns' cases."""
    own = list({item.case.id: item.case for item in turns}.values())
    defaults = {
        "suite": "shop",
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


def post(phoenix, path, body):
    answer = HTTP.post(f"{phoenix.url}/v1/{path}", params={"sync": True}, json=body, headers=phoenix.headers)
    return answer.raise_for_status().json()


def graphql(phoenix, query, **variables):
    answer = HTTP.post(f"{phoenix.url}/graphql", json={"query": query, "variables": variables}).json()
    assert "errors" not in answer, answer
    return answer["data"]


def shown_by(phoenix, url):
    """The names of the spans that a filter's link selects."""
    query = """query ($id: ID!, $filter: String) { node(id: $id) { ... on Project {
      spans(first: 50, filterCondition: $filter) { edges { node { name } } } } } }"""
    parts = urlsplit(url)
    (condition,) = parse_qs(parts.query)["spanFilterCondition"]
    spans = graphql(phoenix, query, id=parts.path.split("/")[2], filter=condition)["node"]["spans"]
    return sorted(edge["node"]["name"] for edge in spans["edges"])


def get(phoenix, path, **query):
    answer = HTTP.get(f"{phoenix.url}/v1/{path}", params=query, headers=phoenix.headers)
    body = answer.raise_for_status().json()
    return body["data"] if isinstance(body, dict) else body


class Stored:
    """What Phoenix holds of a published run, read by other endpoints than the publisher's own."""

    def __init__(self, published):
        phoenix, project = published.phoenix, f"projects/{published.project_id}"
        self.spans = get(
            phoenix,
            f"{project}/spans",
            limit=1000,
            order="asc",
            attribute=f"metadata.run:{published.tally.info.id}",
        )
        self.roots = [span for span in self.spans if not span["parent_id"]]
        self.runs = get(phoenix, f"experiments/{published.experiment['id']}/json")
        ids = [span["context"]["span_id"] for span in self.spans]
        self.annotations = get(phoenix, f"{project}/span_annotations", span_ids=ids, limit=10_000)

    def root(self, case_id):
        (span,) = (span for span in self.roots if span["attributes"]["metadata.case"] == case_id)
        return span

    def verdict_spans(self):
        return [span for span in self.spans if span["span_kind"] == "EVALUATOR"]

    def explanation(self, span, name, identifier="evalkit"):
        key = span["context"]["span_id"], name, identifier
        (row,) = (row for row in self.annotations if (row["span_id"], row["name"], row["identifier"]) == key)
        return row["result"]["explanation"]

    def labels(self, span):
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


def rich_turn(case_id="rich", fail=None, **options):
    """A turn with every kind of span: a shortlist, a refused call, an allowed one, and a reply."""
    tools = [Tool(name=name, description=f"Does {name}") for name in ("get_order", "refund", "search")]
    policy = {"refund": Rule(roles=["manager"]), "get_order": Rule(risk=1)}
    used = Usage(model="gpt-4o", seconds=0.3, prompt_tokens=100, completion_tokens=10)
    shortlist = Narrowing(
        by="bm25",
        cause="not_routed",
        kept=["get_order", "refund"],
        scores={"search": 0.1, "get_order": 2.5},
        note="the best 2",
        usage=Usage(seconds=0.02),
    )
    calls = [
        Call(id="a", name="refund", result=Result(text="needs a manager", status="denied", source="guard")),
        Call(id="b", name="get_order", raw_arguments='{"id": "A-1"}', result=Result(text="shipped")),
    ]
    sure = Decision(router="embedding", choice="get_order", confidence=0.9, pin="tool_choice", usage=used)
    steps = [
        Step(narrowings=[shortlist], decision=sure, calls=calls, usage=used),
        Step(
            decision=Decision(router="embedding", choice=NO_TOOL, confidence=0.4),
            text="It shipped.",
            usage=used,
        ),
    ]
    setup = Setup(system_prompt="Be brief.", tools=tools, policy=policy)
    return scored(case_id, fail, **{"steps": steps, "setup": setup, "started": 1.79e9, **options})


def doubted(case_id, **options):
    """A turn that passes with a doubt about its reply."""
    item = scored(case_id, **options)
    doubt = Finding(
        reason="unsupported_value",
        explanation="no result has this date",
        level="doubt",
        by="heuristic",
        quote="5 May",
        clearable=True,
    )
    item.checked.stages["grounding"] = item.checked.stages["grounding"].with_findings([doubt])
    return item


def published(phoenix, run):
    return wait_for(publish([run], phoenix))[0]


class Relay(ThreadingHTTPServer):
    """Stands before a Phoenix. `fault(method, path)` may give the status to answer with in its place.

    As an older Phoenix, it names its `version` and takes no notice of the query parameters in `ignores`.
    """

    def __init__(self, target, fault=lambda method, path: None, version=None, ignores=()):
        super().__init__(("127.0.0.1", 0), _Relayed)
        self.target, self.fault, self.writes = target.url, fault, []
        self.version, self.ignores, self.headers_seen = version, ignores, []
        self.phoenix = Phoenix(f"http://127.0.0.1:{self.server_port}", embedded=target.embedded)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relayed(BaseHTTPRequestHandler):
    def relay(self):
        body, path = self.rfile.read(int(self.headers.get("content-length", 0))), self.path.partition("?")[0]
        self.server.headers_seen.append(self.headers)
        if status := self.server.fault(self.command, path):
            answer = httpx.Response(status)
        else:
            if self.command != "GET" and path != "/graphql":
                self.server.writes.append(path)
            headers = {"content-type": self.headers.get("content-type", "")}
            url = httpx.URL(self.server.target + self.path)
            for name in self.server.ignores:
                url = url.copy_remove_param(name)
            answer = HTTP.request(self.command, url, content=body, headers=headers)
        with contextlib.suppress(ConnectionError):  # the sender may have been killed
            self.answer(answer)

    def answer(self, answer):
        self.send_response_only(answer.status_code)
        if self.server.version:
            self.send_header("x-phoenix-server-version", self.server.version)
        self.end_headers()
        self.wfile.write(answer.content)

    do_GET = do_POST = do_PUT = do_DELETE = relay
