"""The report as a user works it, in headless Chromium. Every test also fails on a console error or a request."""

import re
import shutil
from dataclasses import replace

import pytest
from viewer import kernels

from tiletick.sim.io.source import Site
from tiletick.sim.timeline.findings import Finding, Label
from tiletick.traces.viewer import Section, bullets, picture, write_report

pytestmark = pytest.mark.browser

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
GUTTER = 104

# The left, top, right and bottom of a canvas's pixels that have one of the page's colours.
PAINTED = """async ([id, name]) => {
  await new Promise(requestAnimationFrame);
  const canvas = document.getElementById(id);
  const hex = getComputedStyle(canvas).getPropertyValue(`--${name}`);
  const rgb = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let box = null;
  for (let i = 0; i < data.length / 4; i++) {
    const [x, y] = [i % canvas.width, Math.floor(i / canvas.width)];
    if (x < 104 || !rgb.every((value, channel) => data[4 * i + channel] === value)) continue;
    box = box ? [Math.min(box[0], x), box[1], Math.max(box[2], x), y] : [x, y, x, y];
  }
  return box;
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: trouble.append(error.stack))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url))

    def show(timelines, findings=(), **options):
        write_report(timelines, findings, tmp_path / "report.html", **options)
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        painted(page, "accent")
        return page

    yield show
    painted(page, "accent")
    page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def timeline():
    return kernels.simulate().timelines[0]


def painted(page, colour, canvas="timeline"):
    return page.evaluate(PAINTED, [canvas, colour])


def shown(page):
    return [int(number.replace(",", "")) for number in page.inner_text("#range").split(" to ")]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    return page.inner_text("#inspector")


def cycles_of(timeline, row):
    return f"{timeline.rows.start[row]:,} to {timeline.rows.end[row]:,}"


def test_the_summary_and_the_timeline_fit_one_screen(show, timeline):
    page = show([timeline])
    assert f"{timeline.cycles:,} cycles" in page.inner_text("#figures")
    assert page.locator(".card h2").all_inner_texts() == ["Pipes", "Critical path", "Bytes moved", "Roofline"]
    assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [1280, 800]
    assert all(painted(page, f"slot-{slot}", canvas) for slot in (0, 1) for canvas in ("timeline", "memory"))
    ping, pong = (painted(page, f"slot-{slot}", "memory") for slot in (0, 1))
    assert pong[3] < ping[1], "the higher address is drawn above"


def test_the_wheel_zooms_about_the_pointer_and_dragging_pans(show, timeline):
    page = show([timeline])
    box = page.locator("#timeline").bounding_box()
    width = box["width"] - GUTTER
    x, y = box["x"] + GUTTER + width / 4, box["y"] + 100
    page.mouse.move(x, y)
    page.mouse.wheel(0, -600)
    page.locator("#range").filter(has_not_text=re.compile("^0 to")).wait_for()
    start, end = shown(page)
    assert end - start < timeline.cycles / 3
    assert start + (end - start) / 4 == pytest.approx(timeline.cycles / 4, rel=0.02)
    page.mouse.down()
    page.mouse.move(x - 100, y, steps=4)
    page.mouse.up()
    assert shown(page)[0] - start == pytest.approx((end - start) * 100 / width, rel=0.03)
    press(page, "0")
    page.keyboard.down("Shift")
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + width / 4, y, steps=4)
    page.mouse.up()
    assert shown(page) == pytest.approx([timeline.cycles / 4, timeline.cycles / 2], rel=0.02)


def test_search_steps_through_matches_in_time(show, timeline):
    page = show([timeline])
    press(page, "/")
    page.keyboard.type("VMUL")
    assert page.inner_text("#matches") == "16 matches"
    rows = kernels.rows_named(timeline, "vmul")
    assert cycles_of(timeline, rows[1]) in press(page, "Enter", "Enter")
    assert cycles_of(timeline, rows[-1]) in press(page, "Shift+Enter", "Shift+Enter")
    page.fill("#search", "%pong")
    assert page.inner_text("#matches") == "24 matches"
    page.fill("#search", "(")
    assert page.inner_text("#matches") == "0 matches"


def test_the_keyboard_moves_and_follows_a_wait_to_its_set(show, timeline):
    page = show([timeline])
    press(page, "w", "w")
    start, end = shown(page)
    press(page, "d")
    assert shown(page)[0] - start == pytest.approx((end - start) / 5, abs=2)
    page.fill("#search", "vmul")
    assert press(page, "Enter", "Escape", "ArrowLeft").startswith("wait_flag on V")
    assert press(page, "b").startswith("set_flag on MTE2")
    assert press(page, "b").startswith("load on MTE2")
    assert press(page, "ArrowDown").startswith("vmul on V")
    assert "critical path" in press(page, "]")
    assert press(page, "Escape", "0").startswith("Click an instruction")
    assert shown(page) == [0, timeline.cycles]


def test_selection_is_linked_both_ways(show, timeline):
    page = show([timeline])
    page.select_option("#colouring", "pipe")
    vector = f"pipe-{[pipe.name for pipe in timeline.hardware.pipes].index('V')}"
    _, _, right, bottom = painted(page, vector)
    where = {"x": right, "y": bottom - 2}
    page.hover("#timeline", position=where)
    assert cycles_of(timeline, kernels.rows_named(timeline, "vmul")[-1]) in page.inner_text("#tooltip")
    page.click("#timeline", position=where)
    assert page.get_attribute(".line.chosen", "data-line") == str(kernels.line_of("hir.vmul"))
    page.click(f".line[data-line='{kernels.line_of('hir.store')}']", position={"x": 200, "y": 8})
    assert painted(page, vector) is None, "other lines fade"
    assert page.inner_text("#matches") == "16 matches"
    assert cycles_of(timeline, kernels.rows_named(timeline, "store")[0]) in press(page, "n")


def test_types_are_left_out_until_asked_for(show, timeline):
    page = show([timeline])
    number = kernels.line_of("hir.load")
    assert page.inner_text(f".line[data-line='{number}'] code").strip() == "load ins(%from) outs(%slot)"
    page.check("#verbatim")
    assert page.text_content(f".line[data-line='{number}'] code") == kernels.PING_PONG.split("\n")[number - 1]


def test_a_buffer_in_the_memory_map_leads_to_its_writer(show, timeline):
    page = show([timeline])
    left, top, _, _ = painted(page, "slot-1", "memory")
    page.click("#memory", position={"x": left + 4, "y": top + 4})
    assert cycles_of(timeline, kernels.rows_named(timeline, "load")[1]) in page.inner_text("#inspector")


def test_a_finding_opens_its_launch_and_marks_both_accesses(show, timeline):
    racy = kernels.simulate(kernels.RACE, "racy.mlir")
    page = show([timeline, timeline, *racy.timelines], racy.findings)
    assert page.inner_text("#name") == "missing_flag"
    page.click("#strip", position={"x": 5, "y": 8})
    page.wait_for_selector("h1:text('ping_pong')")
    assert painted(page, "error") is None
    page.click(".finding > button")
    page.wait_for_selector(".finding.open")
    rows, (start, end) = racy.timelines[0].rows, shown(page)
    assert all(start <= rows.start[label.row] <= rows.done[label.row] <= end for label in racy.findings[0].labels[:2])
    assert end - start < racy.cycles
    assert painted(page, "error")
    assert painted(page, "error", "memory")
    assert page.locator("#lines .badge").all_inner_texts()[:2] in (["1", "2"], ["2", "1"])


def test_cores_fold(show):
    page = show(kernels.simulate(grid=60).timelines)
    height = page.evaluate("document.getElementById('scroller').scrollHeight")
    press(page, "c")
    folded = page.evaluate("document.getElementById('scroller').scrollHeight")
    page.click("#timeline", position={"x": 30, "y": 60})
    assert folded < height == page.evaluate("document.getElementById('scroller').scrollHeight")


def test_the_theme_follows_the_system_and_the_button(show, timeline):
    page = show([timeline])
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("[data-theme=dark]")
    assert painted(page, "panel")
    page.click("#theme")
    page.wait_for_selector("[data-theme=light]")


def test_users_text_stays_text(show, timeline):
    text = kernels.AWKWARD
    forms = [form._replace(name=text) for form in timeline.forms]
    awkward = replace(timeline, name=text, forms=forms, sources={"kernel.mlir": f"// {text}\n{kernels.PING_PONG}"})
    finding = Finding(text, "error", text, [Label(Site("kernel.mlir", 1), text)], [text], text)
    drawing = picture('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>', text)
    page = show([awkward, timeline], [finding], sections=[Section(text, bullets([text])), Section("Drawn", drawing)])
    assert page.text_content("#name") == text
    assert page.text_content(".card li") == text
    assert page.text_content(".line[data-line='1'] .faint") == f"// {text}"
    assert text in page.text_content(".finding")
    assert page.evaluate("[...document.images].map((image) => [image.alt, image.naturalWidth])") == [[text, 9]]


@pytest.mark.parametrize("kind", ["deadlock", "no instruction", "no launch"])
def test_unusual_runs_take_every_key_and_click(show, kind):
    result = kernels.simulate(kernels.DEADLOCK, grid=50) if kind == "deadlock" else kernels.empty()
    page = show([] if kind == "no launch" else result.timelines, result.findings)
    if kind == "deadlock":
        assert page.inner_text("#verdict").startswith("Deadlocked")
        assert "never released" in page.inner_text("#inspector")
        assert painted(page, "error-wash")
    else:
        assert "Nothing" in page.inner_text("body")
    for key in [*"wdsafb[]ncc0", "ArrowDown", "ArrowRight", "ArrowUp", "ArrowLeft", *"bf[]", "Escape"]:
        press(page, key)
    for y in (25, 50, 70, 110, 200):
        page.click("#timeline", position={"x": 300, "y": y})
    page.click("#memory")
    page.fill("#search", "load")


def test_slots_narrower_than_a_pixel_share_the_height(show):
    text = kernels.PING_PONG.replace("to %tiles", "to %many").replace("arith.muli %i,", "arith.muli %parity,")
    text = text.replace("  %c0 =", "  %many = arith.constant 3000 : index\n  %c0 =")
    page = show(kernels.simulate(text).timelines)
    lanes = page.evaluate("""() => {
      const canvas = document.getElementById("timeline");
      const { data } = canvas.getContext("2d").getImageData(400, 40, 1, canvas.height - 40);
      const warmth = Array.from({ length: data.length / 4 }, (_, y) => data[4 * y] - data[4 * y + 2]);
      return [warmth.filter((w) => w < -25).length, warmth.filter((w) => w > 25).length];
    }""")
    assert lanes[0] == pytest.approx(lanes[1], rel=0.3)
    assert min(lanes) > 20


def test_times_past_32_bits_and_a_sampled_launch(show, timeline):
    factor = 1 << 22
    times = {name: getattr(timeline.rows, name) * factor for name in ("issue", "start", "end", "done")}
    threads = timeline.threads._replace(start=timeline.threads.start * factor, end=timeline.threads.end * factor)
    rows, cycles = timeline.rows._replace(**times), timeline.cycles * factor
    long = replace(timeline, rows=rows, threads=threads, cycles=cycles, skipped_cycles=7, exact=False)
    page = show([long])
    assert page.inner_text("#figures b") == f"{cycles + 7:,} cycles"
    page.fill("#search", "store")
    assert cycles_of(long, kernels.rows_named(long, "store")[-1]) in press(page, "Shift+Enter")


def test_a_long_run_is_drawn_in_part_with_its_finding(show, monkeypatch):
    result = kernels.simulate(kernels.RACE, grid=4)
    monkeypatch.setattr("tiletick.traces.viewer.page.MAX_INSTRUCTIONS", result.instructions // 5)
    page = show(result.timelines, result.findings)
    assert f"of {result.instructions} instructions are drawn: 1 of 4 cores up to cycle" in page.inner_text("#figures")
    assert f"line {result.findings[0].labels[0].site.line}" in page.inner_text("#inspector")
    press(page, "0", "]", "]", "b", "c", "ArrowDown")
