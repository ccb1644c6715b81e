"""The HTML pages in headless Chromium, and a sweep's tables in their own libraries."""

import os
import shutil
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

NAME = '<b>&"'
SOURCE = """workload w {
  ranks = 2
  dataset data { format = raw; files = 64; file_size = 64 KiB; path = "<b>&\\"" }
  phase p { read = data | shuffle | shard; batch = 2; compute = 1 ms; epochs = 2 }
}"""
SERVED = """workload s {
  dataset data { format = raw; files = 64; file_size = 1 kB; path = "<b>&\\""; storage.latency = 1 ms }
  service prep { threads = 2; sample_time = 9 ms }
  phase p { read = data; served_by = prep; batch = 2; compute = 4 ms; min_au = 90% }
}"""
HOUR = """workload hour {
  ranks = 1000
  dataset data { format = raw; files = 36_000; file_size = 1 MB; storage.bandwidth = 9 GB/s }
  phase p { read = data | shuffle | shard; batch = 1; compute = 100 ms; epochs = unlimited; duration = 1 h }
}"""
# The texts in charts that overlap a line, a bar or another text, or that stick out of their chart.
LABELS_ON_DATA = """[...document.querySelectorAll("svg text")].filter(text => {
  const a = text.getBBox(), chart = text.ownerSVGElement;
  const overlaps = b => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
  const others = [...chart.querySelectorAll("rect, polyline:not(.grid), text")].filter(other => other !== text);
  return a.x < 0 || a.y < 0 || a.x + a.width > 480 || others.some(other => overlaps(other.getBBox()));
}).map(text => text.textContent)"""


def wlrun(folder, *words):
    return subprocess.run([os.environ["WLRUN"], *words], cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / "w.wl").write_text(SOURCE)
    wlrun(folder, "exec", "w.wl", "--data", NAME, "--out", "run")
    wlrun(folder, "exec", "w.wl", "--data", NAME, "--runs", "2", "--out", "series", "--set", "data.path=other")
    wlrun(folder, "sweep", "w.wl", "--vary", f"data.path==1+1,{NAME}", "--vary", "p.workers=1,2", "--out", "sweep")
    (folder / "s.wl").write_text(SERVED)
    wlrun(folder, "min", "s.wl", "prep.workers", "--simulate", "--data", NAME, "--out", "min")
    (folder / "comparison").mkdir()
    wlrun(folder, "report", "run", "series", "--out", "comparison/report.html")
    (folder / "overview").mkdir()
    soak = ["--set", "p.epochs=unlimited", "--set", "p.duration=1s", "--set", "p.max_p99=1min", "--set", "p.cache=keep"]
    wlrun(folder, "exec", "w.wl", "--data", NAME, "--out", "soak", "--label", NAME, *soak)
    wlrun(folder, "report", "soak", "min", "--out", "overview/report.html")
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


def visit(browser, path, **options):
    page, seen = browser.new_page(**options), []
    page.on("console", lambda message: seen.append(message.text))
    page.on("pageerror", lambda error: seen.append(error))
    page.on("request", lambda request: seen.append(request.url))
    page.goto(path.as_uri())
    assert seen == [path.as_uri()]
    return page


@pytest.mark.parametrize("kind", ["run", "series", "sweep", "min", "comparison", "overview"])
def test_a_page_loads_alone_and_shows_names_as_text(browser, folder, kind):
    page = visit(browser, folder / kind / "report.html", viewport={"width": 420, "height": 800})
    assert "<b>&" in page.inner_text("body")
    assert page.locator("b, script").count() == 0
    assert page.locator("svg").count() >= 2
    assert "NaN" not in page.content()
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert page.evaluate(LABELS_ON_DATA) == []


def test_a_run_has_every_chart_in_light_dark_and_print(browser, folder):
    page = visit(browser, folder / "soak/report.html", color_scheme="dark")
    charts = page.locator("figcaption strong").all_inner_texts()
    assert charts == [
        *["Throughput", "Accelerator use", "Latency over time", "Latency"],
        *["Request sizes", "Ranks", "Access pattern"],
    ]
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(19, 23, 29)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"


def test_an_hour_on_a_thousand_ranks_is_a_small_page(browser, tmp_path):
    (tmp_path / "w.wl").write_text(HOUR)
    wlrun(tmp_path, "simulate", "w.wl", "--out", "r")
    assert (tmp_path / "r/report.html").stat().st_size < 2e6
    page = visit(browser, tmp_path / "r/report.html")
    assert page.locator("svg[aria-label=Ranks] rect").count() == 1000
    assert "Simulated" in page.inner_text("header")


def test_a_sweeps_tables_agree_and_hold_no_formula(folder):
    text, table = pd.read_csv(folder / "sweep/sweep.csv"), pd.read_parquet(folder / "sweep/sweep.parquet")
    assert list(table["data.path"]) == ["=1+1", "=1+1", NAME, NAME]
    assert list(text["data.path"]) == ["'=1+1", "'=1+1", NAME, NAME]
    assert list(table["p.workers"]) == list(text["p.workers"]) == [1, 2, 1, 2]
    assert list(text["bytes_per_second"]) == pytest.approx(list(table["bytes_per_second"]))
