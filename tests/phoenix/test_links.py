from urllib.parse import parse_qs, urlsplit

from evalkit.cli import main
from evalkit.phoenix.links import compare_links
from tests.support.phoenix import HTTP, make_run, published
from tests.support.scored import scored


def test_the_compare_link_has_the_latest_of_each_variant_on_the_same_cases_and_model(
    embedded_phoenix, tmp_path
):
    suite, turns = "compared", [scored("a"), scored("b")]

    def command(variant, started, model="small", done=turns, **info):
        info = {"suite": suite, "started": started, "case_ids": ["a", "b"], **info}
        path, cases = tmp_path / str(started) / variant, [item.case for item in turns]
        return published(
            embedded_phoenix, make_run(path, done, cases=cases, provenance={"model": model}, **info)
        )

    base = command("as-shipped", 2000, recorded=True)
    command("as-shipped", 1000)  # published later, but run earlier
    large = command("as-shipped", 3000, model="large")
    command("as-shipped", 4000, done=turns[:1], case_ids=["a"])  # another sample
    command("as-shipped", 5000, done=turns[:1])  # cut short
    last = command("always-enforced", 6000)
    ((url, names),) = compare_links([last]).items()
    assert names == ["as-shipped (recorded)", "always-enforced"]
    assert parse_qs(urlsplit(url).query) == {"experimentId": [base.experiment["id"], last.experiment["id"]]}
    assert list(compare_links([last, large]).values()) == [["as-shipped", "always-enforced"]]  # as asked


def test_publish_prints_only_the_filters_that_show_something(phoenix, tmp_path, capsys):
    make_run(tmp_path / "runs" / "gated", [scored("a", "arguments", confidence=0.2)])
    assert main(["publish", str(tmp_path / "runs")]) == 0
    labels = [
        line.partition(": http")[0] for line in capsys.readouterr().out.splitlines() if ": http" in line
    ]
    assert labels == ["Failed (1)", "Failed at arguments (1)", "Low confidence (1)", "Compare gated"]


def test_a_run_with_no_turns_is_refused(phoenix, tmp_path, capsys):
    run = make_run(tmp_path / "gated", [scored()], write=False)
    assert main(["publish", str(run.path)]) == 2
    assert "has no turns" in capsys.readouterr().err


def test_each_filter_selects_its_turns_and_no_other_runs(embedded_phoenix, tmp_path):
    turns = [scored("fine", votes="ccc", confidence=0.9), scored("erred", error=True)]
    turns += [scored("picked", "selection", confidence=0.5), scored("made_up", "grounding", votes="iic")]
    published(embedded_phoenix, make_run(tmp_path / "other" / "gated", turns))
    result = published(embedded_phoenix, make_run(tmp_path / "gated", turns, provenance={"threshold": 0.6}))
    query = """query ($id: ID!, $filter: String) { node(id: $id) { ... on Project {
      spans(first: 50, filterCondition: $filter) { edges { node { name } } } } } }"""

    def shown(link):
        (condition,) = parse_qs(urlsplit(link.url).query)["spanFilterCondition"]
        body = {"query": query, "variables": {"id": result.project_id, "filter": condition}}
        edges = HTTP.post(f"{result.phoenix.url}/graphql", json=body).json()["data"]["node"]["spans"]["edges"]
        assert len(edges) == link.turns
        return sorted(edge["node"]["name"].removesuffix(" · gated") for edge in edges)

    assert {link.label: shown(link) for link in result.filters} == {
        "failed": ["made_up", "picked"],
        "selection": ["picked"],
        "grounding": ["made_up"],
        "errors": ["erred"],
        "judged incorrect": ["made_up"],
        "low confidence": ["picked"],
    }
