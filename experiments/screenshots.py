"""Takes the README's two pictures of Phoenix: `python experiments/screenshots.py RUN...`.

It publishes the runs, then opens the compare link and the last run's link to its failed turns. Each picture
is what a user gets: a fresh browser profile on a screen of 1280 by 800, with nothing clicked or set.
"""

import argparse
import asyncio
import shutil
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from evalkit.phoenix.links import compare_links
from evalkit.phoenix.publisher import publish
from evalkit.runs.folder import find_runs


def take_picture(browser: Browser, url: str, awaited_text: str, file: Path) -> None:
    with browser.new_context(viewport={"width": 1280, "height": 800}) as profile:
        page = profile.new_page()
        page.set_default_timeout(180_000)
        page.goto(url)
        page.get_by_text(awaited_text).first.wait_for()
        page.wait_for_timeout(4000)  # the bars grow into place
        page.screenshot(path=file)
    print(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    args = parser.parse_args()
    published = asyncio.run(publish(find_runs(args.runs)))
    compare = compare_links(published)[0]
    failed = next(link for link in published[-1].filters if link.name == "failed")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        take_picture(browser, compare.url, "0_passed", args.out / "phoenix-compare.png")
        take_picture(browser, failed.url, " · ", args.out / "phoenix-failed-turns.png")


if __name__ == "__main__":
    main()
