"""Every report, in headless Chromium."""

import shutil
from pathlib import Path

import pytest
from support.labelled import BANKS, as_columns, bank_senses, tagged, write_senses
from support.periods import period
from support.tables import notes, plants

from polyseme.analysis import change, explore
from polyseme.pipelines import label

pytestmark = pytest.mark.slow

HOSTILE = "</script><script>window.ran=1</script><img/src=x/onerror=window.ran=1>&amp;%{x}"
SENTENCE = f"The central bank said {HOSTILE} of rates."


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        no_network = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        yield (browser := playwright.chromium.launch(executable_path=program, args=no_network))
        browser.close()


@pytest.fixture(params=[1280, 360], ids=["wide", "narrow"])
def visit(browser, request):
    """Open a file. Afterwards, check that it fetched nothing, ran no text and fitted."""
    page = browser.new_page(
        viewport={"width": request.param, "height": 900}, reduced_motion="reduce"
    )
    faults, addresses = [], set()
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda asked: addresses.add(asked.url))

    def open_file(path):
        page.goto(Path(path).resolve().as_uri())
        return page

    yield open_file
    assert faults == []
    assert addresses == {page.url}
    assert page.evaluate("window.ran") is None
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param
    page.close()


def centre(dot):
    box = dot.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.fixture
def explorer(command, visit):
    Path("in.txt").write_text("\n".join([SENTENCE, *BANKS[0], *BANKS[1]]))
    flags = "--like", SENTENCE, "--no-split-sentences", "--groups", 2, "-o", "out.html"
    assert command("explore", "bank", "in.txt", *flags).status == 0
    return visit("out.html")


def test_hovering_shows_the_sentence_as_text_in_every_layer(explorer):
    dot, tip, places = explorer.locator('circle[data-use="0"]'), explorer.locator("#tip"), set()
    for layer in range(3):
        explorer.get_by_role("button", name=f"Layer {layer}").click()
        assert not tip.is_visible()
        assert explorer.locator("#spelt").is_visible() == (layer == 0)
        places.add(centre(dot))
        explorer.mouse.move(*centre(dot))
        assert tip.is_visible()
        assert tip.locator(".text").inner_text() == SENTENCE
        assert tip.locator("mark").inner_text() == "bank"
    assert len(places) == 3
    assert explorer.locator(".nearest li .text").first.inner_text() == SENTENCE


def test_searching_and_opening_a_group(explorer):
    shown = explorer.locator("article li:visible")
    assert shown.count() == 6
    explorer.get_by_role("searchbox").fill("DANUBE")
    assert shown.count() == explorer.locator("circle:not(.unmatched)").count() == 4
    assert all("Danube" in text for text in shown.all_inner_texts())
    explorer.get_by_role("searchbox").fill("")
    explorer.get_by_role("button", name="Show all").last.click()
    assert shown.count() == 3 + len(BANKS[0])


def test_a_short_list_is_text_too(visit):
    explore("bank", [SENTENCE, "A bank."], split_sentences=False).save_report("out.html")
    assert visit("out.html").locator("li .text").all_inner_texts() == [SENTENCE, "A bank."]


def test_the_map_works_inside_a_notebook(visit):
    shown = explore("bank", [SENTENCE, *BANKS[0]], split_sentences=False)._repr_html_()
    Path("out.html").write_text(
        f'<meta charset="utf-8"><link rel="icon" href="data:,">{shown}', "utf-8"
    )
    frame = visit("out.html").frame_locator("iframe")
    frame.get_by_role("searchbox").fill("</script>")
    assert frame.locator("article li:visible .text").all_inner_texts() == [SENTENCE]


@pytest.fixture(scope="module")
def changes():
    hostile = [f"{text[:-1]} {HOSTILE}" for text in period(4, 26, seed=1)]
    corpora = [[text.split() for text in own] for own in (period(30, 0, seed=0), hostile)]
    return change(*corpora, targets=["bank", "book", "wall"], top=2)


def test_a_changed_word_shows_its_sentences_as_text(changes, visit):
    changes.save_report("out.html")
    section = (page := visit("out.html")).locator("section:visible")
    assert section.locator("h2").inner_text() == "bank"
    dot = section.locator("svg").last.locator("circle").first
    dot.scroll_into_view_if_needed()
    page.wait_for_timeout(100)  # scrolling hides the tooltip
    page.mouse.move(*centre(dot))
    assert page.locator("#tip mark").inner_text() == "bank"
    assert page.locator("#tip .text").inner_text().endswith(HOSTILE)
    n_typical = section.locator("li:visible").count()
    for button in section.locator("article button").all():
        button.click()
    assert n_typical < section.locator("li:visible").count() == 60


def test_searching_the_ranking_and_opening_a_word(changes, visit):
    changes.save_report("out.html")
    rows, second = (page := visit("out.html")).locator("tbody tr:visible"), changes.words.word[1]
    assert rows.count() == 3
    page.get_by_role("searchbox").fill(second.upper())
    assert rows.count() == 1
    rows.click()
    assert page.locator("section:visible h2").inner_text() == second
    page.get_by_role("searchbox").fill("absent")
    assert page.locator("#matches").inner_text() == "No word matches."


def assert_drawn(page, n_charts):
    page.wait_for_function(
        f"document.querySelectorAll('.chart .plot-container').length == {n_charts}"
    )
    assert HOSTILE in page.locator(".key").first.inner_text()


def test_the_report_on_tags(command, visit):
    text = as_columns(tagged(40)).replace("NOUN", HOSTILE).replace("They", "<b>They</b>")
    Path("in").write_text(text)
    assert (
        command("probe", "tags", "in", "in", "--random-weights", "--report", "out.html").status == 0
    )
    assert_drawn(page := visit("out.html"), 4)
    picture, said = page.locator(".chart").last, set()
    picture.scroll_into_view_if_needed()
    for trace in picture.locator(".scatterlayer .trace").all():
        page.mouse.move(*centre(trace.locator(".point").first))
        page.wait_for_timeout(200)  # Plotly throttles hovering
        said.update(picture.locator(".hovertext").all_text_contents())
    assert any("<b>They</b> will" in text for text in said)


def test_the_report_on_senses(command, visit):
    name = write_senses("in", {"d000": bank_senses(river=HOSTILE)})
    assert command("probe", "senses", name, name, "--report", "out.html").status == 0
    assert_drawn(visit("out.html"), 3)  # layer 0 has one point, and no picture


def test_the_report_on_a_classifier(fit, visit):
    fit(plants().replace({"moss": HOSTILE, "brown": HOSTILE}), "--report", "out.html")
    assert_drawn(page := visit("out.html"), 5)
    assert page.locator(".xtick text").first.text_content() == f"{HOSTILE[:23]}…"


def test_the_report_on_a_labelled_table(visit):
    table = notes().replace("praise", HOSTILE).assign(day=["2024-01-01", "2024-03-01"] * 30)
    table = table.assign(text=table.text + f" {HOSTILE}", kind=table.kind[:30])
    label(table, "kind", features="words", report="out.html")
    assert_drawn(page := visit("out.html"), 1)
    assert page.locator(".typical li").first.inner_text() in set(table.text)


def test_the_learning_curve(trained, visit):
    page = visit(next(trained.glob("*.html")))
    page.locator(".chart .scatterlayer .trace").first.wait_for(state="attached")
    assert page.locator("h1").inner_text().startswith("Learning curve")
