from urllib.parse import parse_qs, urlsplit

from evalkit.cli import main
from evalkit.phoenix.links import compare_links, stored_links
from tests.support.phoenix import doubted, get, make_run, published, shown_by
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
    ((label, url),) = compare_links([last])
    assert label == "Compare as-shipped (recorded), always-enforced"
    assert parse_qs(urlsplit(url).query)["experimentId"] == [base.experiment["id"], last.experiment["id"]]
    assert compare_links([last, large])[0].label == "Compare always-enforced, as-shipped (large)"  # as given


def test_a_run_that_falls_short_says_so_and_is_no_baseline_until_it_is_finished(phoenix, tmp_path, capsys):
    turns = [scored("a"), scored("b")]
    cut = make_run(tmp_path / "cut" / "as-shipped", turns, write=False, suite="short")
    cut.append(turns[0])
    erred = make_run(tmp_path / "erred" / "as-shipped", [turns[0], scored("b", error=True)], suite="short")
    whole = make_run(tmp_path / "whole" / "as-shipped", turns, suite="short")

    def baselines():
        (dataset,) = get(phoenix, "datasets", name="short")
        rows = get(phoenix, f"datasets/{dataset['id']}/experiments")
        return [row["name"] for row in rows if get(phoenix, f"experiments/{row['id']}/tags")]

    assert main(["publish", str(cut.path), str(whole.path), str(erred.path)]) == 0
    short = "as-shipped (cut) (incomplete: 1 of 2 scored), as-shipped (erred) (1 of 2 erred)"
    printed = " ".join(capsys.readouterr().out.split())
    assert f"Compare as-shipped (whole), {short}: http" in printed
    assert f"may flatter {short}." in printed
    assert baselines() == ["as-shipped (whole)"]

    cut.append(turns[1])
    published(phoenix, cut)
    assert baselines() == ["as-shipped (cut)"]


def test_logs_of_the_same_conversations_share_a_compare_page(phoenix, tmp_path, capsys):
    logs = {
        "before": [scored("a"), scored("b")],
        "after": [scored("a", "arguments"), scored("b"), scored("c")],
    }
    paths = [str(make_run(tmp_path / name, logs[name], suite=name, case_ids=[]).path) for name in logs]
    for _ in range(2):
        assert main(["publish", *paths]) == 0
        printed = capsys.readouterr().out
        assert "Compare before, after: http" in printed
        assert "Worse than before (1 case)" in printed
    (dataset,) = get(phoenix, "datasets", name="before")
    rows = get(phoenix, f"datasets/{dataset['id']}/experiments")
    assert [(row["name"], row["successful_run_count"]) for row in rows] == [("after", 2), ("before", 2)]


def test_publish_prints_only_the_filters_that_show_something(phoenix, tmp_path, capsys):
    make_run(tmp_path / "runs" / "gated", [scored("a", "arguments", confidence=0.2)], suite="printed")
    assert main(["publish", str(tmp_path / "runs")]) == 0
    labels = [
        line.partition(": http")[0] for line in capsys.readouterr().out.splitlines() if ": http" in line
    ]
    assert labels == [
        "Compare gated",
        "gated, Failed (1)",
        "gated, Failed at arguments (1)",
        "gated, Low confidence (1)",
        "gated, All turns (1)",
    ]


def test_a_run_with_no_turns_is_refused(phoenix, tmp_path, capsys):
    run = make_run(tmp_path / "gated", [scored()], write=False)
    assert main(["publish", str(run.path)]) == 2
    assert "has no turns" in capsys.readouterr().err


def test_each_filter_selects_its_turns_and_no_other_runs(embedded_phoenix, tmp_path):
    turns = [scored("fine", votes="ccc", confidence=0.9), scored("erred", error=True)]
    turns += [scored("picked", "selection", confidence=0.5), scored("made_up", "grounding", votes="iic")]
    turns.append(doubted("unsure"))
    published(embedded_phoenix, make_run(tmp_path / "other" / "gated", turns, suite="filtered"))
    run = make_run(tmp_path / "new" / "gated", turns, suite="filtered", provenance={"threshold": 0.6})
    result = published(embedded_phoenix, run)
    assert result.experiment["name"] == "gated (new) (1 of 5 erred)"

    shown = {}
    for link in result.filters:
        names = shown_by(embedded_phoenix, link.url)
        assert len(names) == link.turns
        shown[link.name] = [name.removesuffix(" · gated (new)") for name in names]
    assert shown == {
        "failed": ["grounding: missing_fact · made_up", "selection: wrong_tool · picked"],
        "selection": ["selection: wrong_tool · picked"],
        "grounding": ["grounding: missing_fact · made_up"],
        "doubted": ["doubt: unsupported_value · unsure"],
        "errors": ["erred"],
        "judged incorrect": ["made_up"],
        "low confidence": ["picked"],
        "all turns": ["erred", "fine", "made_up", "picked", "unsure"],
    }


def test_a_link_shows_the_cases_that_got_worse_than_in_an_earlier_commands_run(embedded_phoenix, tmp_path):
    odd = 'it\'s "odd" \\'

    def run_of(variant, failures):
        turns = [
            scored(case, "selection" if repetition <= count else None, repetition=repetition)
            for case, count in zip((odd, "worse", "better", "same"), failures, strict=True)
            for repetition in (1, 2)
        ]
        return make_run(tmp_path / variant, turns, suite="regressed")

    base, other = run_of("as-shipped", [0, 1, 2, 1]), run_of("gated", [1, 2, 1, 1])
    assert published(embedded_phoenix, base).worse is None
    assert stored_links(base, other) == []
    label, url = published(embedded_phoenix, other).worse
    assert label == "Worse than as-shipped (2 cases)"
    assert [name.split(" · ")[1] for name in shown_by(embedded_phoenix, url)] == [odd, "worse", "worse"]
    compare, worse = stored_links(base, other)
    assert (compare.label, worse.label) == ("Compare as-shipped, gated", label)
    assert urlsplit(worse.url).query == urlsplit(url).query
