"""Takes the README's two screenshots of Phoenix: `python experiments/screenshots.py RUN...`.

It publishes the runs, then opens the compare link and the last run's link to its failed turns in Chromium.
Nothing on the pages is altered; the settings below are ones that a user makes with Phoenix's own buttons.
"""

import argparse
import asyncio
import json
import shutil
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from evalkit.phoenix.links import compare_links
from evalkit.phoenix.publisher import publish
from evalkit.runs.folder import find_runs


def settings(project_id: str) -> dict[str, dict[str, object]]:
    """No side panels or charts, and a column each for the failed stage and its reason."""
    hidden = ("statusCode", "spanKind", "error", "userId", "metadata", "annotations", "traceAnnotations")
    hidden += ("spanNotes", "traceNotes", "spanId", "traceId", "startTime", "tokenCostTotal")
    return {
        "preferences": {"traceStreamingEnabled": False, "isSideNavExpanded": False},
        f"project-{project_id}": {"showTableAside": False, "metricChartKeys": {"spans": []}},
        f"tracing-{project_id}-spans": {
            "columnVisibility": dict.fromkeys(hidden, False),
            "annotationColumnVisibility": dict.fromkeys(("failed_stage", "failure_reason", "judge"), True),
            "columnSizing": {"name": 260, "input_value": 340, "output_value": 340},
        },
    }


def shoot(page: Page, url: str, text: str, size: tuple[int, int], file: Path) -> None:
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.goto(url)
    page.locator("tbody tr", has_text=text).first.wait_for()
    page.wait_for_load_state("networkidle")
    page.wait_for_timeout(4000)  # the charts grow into place
    page.screenshot(path=file)
    print(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    args = parser.parse_args()
    published = asyncio.run(publish(find_runs(args.runs)))
    failed = {link.name: link.url for link in published[-1].filters}["failed"]
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(180_000)
        for name, state in settings(published[-1].project_id).items():
            stored = json.dumps(json.dumps({"state": state, "version": 0}))
            page.add_init_script(f"localStorage.setItem('arize-phoenix-{name}', {stored})")
        shoot(
            page,
            compare_links(published)[0].url,
            "6_grounding",
            (2560, 1130),
            args.out / "phoenix-compare.png",
        )
        shoot(page, failed, " · ", (1880, 700), args.out / "phoenix-failed-turns.png")


if __name__ == "__main__":
    main()
