"""`magjax-check --serve`, in Chromium and Firefox."""

import base64
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager

import pypdfium2 as pdfium
import pytest
from playwright.sync_api import expect

import qnetjax
from input_pipeline.media.images import encode
from magjax_check import server
from magjax_check.main import main
from magjax_check.server import MAX_UPLOAD
from tests.magjax.commands.test_detect import PIXELS, save
from tests.magjax_check.firefox import started, until
from tests.qnetjax.video.scenes import RED, film, scene
from tests.support import ROOT

expect.set_options(timeout=60_000)  # a busy machine must not fail a test
PNG = encode(PIXELS, "PNG")
AI_GENERATED = encode(PIXELS, "JPEG", comment="AI-generated")
SCRIPT = """
import sys, webbrowser, magjax_check.main, forensics_core.checking, forensics_core.runner
webbrowser.open = lambda address: None
forensics_core.checking.ProvenanceCheck.load = lambda self: print("loaded", file=sys.stderr)
forensics_core.runner._ROOM = 100_000
sys.exit(magjax_check.main.main(["--serve", "--checks=provenance", *sys.argv[1:]]))
"""
HAND_OVER = """([kind, name, bytes, target]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name));
  const Kind = kind === "drop" ? DragEvent : ClipboardEvent;
  const event = new Kind(kind, { dataTransfer: data, clipboardData: data, bubbles: true });
  document.querySelector(target ?? "body").dispatchEvent(event);
}"""


@contextmanager
def serving(*flags, **environment):
    """Yields the port of our own server. When it is stopped, it must have loaded its check once."""
    command, pipes = (
        [sys.executable, "-c", SCRIPT, *flags],
        dict.fromkeys(("stdout", "stderr"), subprocess.PIPE),
    )
    process = subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, text=True, **pipes)
    try:
        yield int(re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())[1])
    finally:
        process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert (process.returncode, said.split()) == (143, ["loaded", "Terminated."])


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    """Of a server without --cases, which must leave nothing."""
    folder = tmp_path_factory.mktemp("uploads")
    with serving(TMPDIR=str(folder)) as port:
        yield port
        assert list(folder.iterdir())
    assert not list(folder.iterdir())


@pytest.fixture
def new_tab(browser, port):
    """Opens the first page. A script's error fails the test, and so does a request to anywhere else."""
    faults, origin = [], f"http://127.0.0.1:{port}/"

    def open_tab():
        tab = context.new_page()
        tab.goto(origin)
        return tab

    with browser.new_context() as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda r: r.url.startswith((origin, "data:", "blob:")) or faults.append(r.url))
        yield open_tab
    assert not faults


@pytest.fixture
def firefox(tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox")
    with started(program, tmp_path_factory.mktemp("firefox")) as driven:
        yield driven


def ask(port, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(
        "GET" if body is None else "POST", path, body, {k.replace("_", "-"): v for k, v in headers.items()}
    )
    answer = connection.getresponse()
    return answer.status, answer.getheader("location") or answer.read().decode()


def downloaded(tab):
    with tab.expect_download() as download:
        tab.get_by_text("Download the report").click()
    return download.value.path()


def test_files_are_pasted_and_removed_in_a_case_that_outlives_its_tab(new_tab):
    tab = new_tab()
    expect(tab.get_by_text("All cases are deleted when magjax-check stops.")).to_be_visible()
    tab.evaluate(HAND_OVER, ["drop", "<u>bad.jpg", [1, 2, 3]])
    expect(tab.locator("#list")).to_contain_text("<u>bad.jpg is empty, damaged or not an image.")
    for _ in range(2):
        tab.evaluate(HAND_OVER, ["paste", "image.png", list(PNG)])
    expect(tab.locator("#status")).to_have_text("All done: 3.")
    tab.get_by_label("Remove <u>bad.jpg").dblclick()
    tab.get_by_label("Name of this case").fill("<i>Flood")
    with tab.expect_response(re.compile("name")):
        tab.keyboard.press("Enter")
    tab.close()

    tab = new_tab()
    expect(tab.locator("#list li")).to_have_count(0)
    tab.get_by_role("link", name="<i>Flood").click()
    expect(tab.locator(".card h2")).to_have_text(["image.png", "image (2).png"])
    report = downloaded(tab).read_text()
    assert "image (2).png" in report and "uploads" not in report and "bad.jpg" not in report
    tab.evaluate(HAND_OVER, ["drop", "mine.png", list(PNG), "#drop-originals"])
    expect(tab.get_by_role("heading", name="Changed from")).to_have_count(2)
    tab.once("dialog", lambda dialog: dialog.accept())
    tab.get_by_text("Delete this case").click()
    expect(tab.locator("#case")).to_be_hidden()
    assert "Flood" not in tab.content()


def test_a_folder_is_dropped_and_an_addition_leaves_the_readers_place_alone(new_tab, tmp_path):
    for name in *(f"{n}.png" for n in range(4)), "sub/0.png", ".git/x.png", "Thumbs.db":
        save(tmp_path / "inbox" / name)
    tab = new_tab()
    drag = {
        "x": 300,
        "y": 100,
        "data": {"items": [], "files": [f"{tmp_path}/inbox"], "dragOperationsMask": 1},
    }
    session = tab.context.new_cdp_session(tab)
    for kind in "dragEnter", "dragOver", "drop":
        session.send("Input.dispatchDragEvent", drag | {"type": kind})
    expect(tab.locator("#status")).to_have_text("All done: 5.")
    expect(tab.locator("#problems")).to_contain_text("inbox/.git is hidden")

    tab.get_by_role("link", name="inbox/sub/0.png").click()  # it had no room in the page
    expect(tab.locator("#f5")).to_have_attribute("href", re.compile("^data:image/png"))
    stage, asked = tab.locator(".card[open] .stage"), []
    stage.dblclick()
    place = stage.bounding_box()["y"], stage.get_attribute("viewBox")
    tab.on("request", lambda request: asked.extend(re.findall(r"/files/(\d+)$", request.url)))
    tab.evaluate(HAND_OVER, ["drop", "ai.jpg", list(AI_GENERATED)])
    expect(tab.locator("#total")).to_have_text("1 of 6 flagged.")
    assert tab.locator(".card h2").first.text_content() == "ai.jpg" and asked == ["6"]
    assert (pytest.approx(stage.bounding_box()["y"], abs=1), stage.get_attribute("viewBox")) == place
    names = zipfile.ZipFile(downloaded(tab)).namelist()
    assert {"report.html", "results.json", "report_files/5-0.png.1.js"} <= set(names)
    tab.evaluate(HAND_OVER, ["drop", "inbox/cut.png", list(PNG[:60])])
    expect(tab.locator("#total")).to_have_text("1 of 6 flagged. 1 could not be read.")

    tab.get_by_text("Remove all in inbox").click()
    expect(tab.locator("#list .name")).to_have_text(["ai.jpg"])
    tab.set_input_files("#file-folder", tmp_path / "inbox/sub")
    expect(tab.locator(".card h2")).to_have_text(["ai.jpg", "sub/0.png"])
    tab.set_viewport_size({"width": 340, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 340


@pytest.mark.usefixtures("red_faces")
def test_the_page_and_a_report_on_disk_work_in_firefox(firefox, port, tmp_path):
    firefox.visit(f"http://127.0.0.1:{port}/")
    firefox.type("#files", f"{save(tmp_path / 'Zürich.png')}\n{save(tmp_path / 'b.png')}")
    until(lambda: firefox.texts(".card h2") == ["b.png", "Zürich.png"])
    firefox.value("void (window.print = () => {})")
    firefox.click(".print-file")
    sheets = pdfium.PdfDocument(base64.b64decode(firefox.send("WebDriver:Print")))
    printed = " ".join(sheet.get_textpage().get_text_range() for sheet in sheets)
    assert "b.png" in printed and "by magjax" in printed and "rich.png" not in printed
    firefox.type("#find", "zur")
    firefox.click("[aria-label='Remove b.png']")
    until(lambda: firefox.texts("#status, .card h2") == ["All done: 1.", "Zürich.png"])
    firefox.click("[value=noise]")
    until(lambda: firefox.value("document.querySelector('.computed').hasAttribute('href')"))

    qnetjax.detect(film(tmp_path / "clip.mp4", [scene((10, 30, 80, RED))] * 16), tmp_path / "out")
    firefox.visit((tmp_path / "out/report.html").as_uri())
    until(lambda: firefox.texts("[data-alive]"))
    firefox.click("[data-end]")
    if firefox.value("document.querySelector('video').canPlayType('video/mp4; codecs=avc1.42E01E')"):
        until(lambda: firefox.value("document.querySelector('video').currentTime > 0.5"))
    else:  # on Linux it needs the system's libavcodec
        until(lambda: "lacks H.264" in "".join(firefox.texts(".trouble")))


def test_a_kept_case_is_private_and_stays(tmp_path, refused):
    with serving(f"--cases={tmp_path}/kept") as port:
        desk = ask(port, "/")[1]
        assert "Cases are kept in" in ask(port, desk)[1]
        assert ask(port, f"{desk}files?name=x.png", PNG)[0] == 202
        until(lambda: '"done"' in ask(port, f"{desk}status")[1])
        assert "is using" in refused("--serve", "--checks=provenance", f"--cases={tmp_path}/kept", main=main)
    paths = list(tmp_path.rglob("*"))
    assert [path.read_bytes() for path in paths if path.name.endswith("x.png")] == [PNG]
    assert not any(path.stat().st_mode & 0o077 or desk.strip("/") in path.name for path in paths)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says whose a connection is")
def test_the_cases_are_not_listed_to_another_account(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as ours, socket.create_connection(ours.getsockname()) as link:
        ports = link.getsockname()[1], ours.getsockname()[1]
        assert not server._is_another_account(*ports)
        rows = [line.split() for line in server._CONNECTIONS[0].read_text().splitlines()[1:]]
    (tmp_path / "tcp").write_text("\n".join(" ".join([*row[:7], str(os.getuid() + 1)]) for row in rows))
    monkeypatch.setattr(server, "_CONNECTIONS", [tmp_path / "tcp"])
    assert server._is_another_account(*ports)


def test_without_linuxs_table_only_this_accounts_own_connections_get_the_list(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "_CONNECTIONS", [tmp_path / "absent"])
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as own,
    ):
        ports = own.getsockname()[1], listener.getsockname()[1]
        assert not server._is_another_account(*ports)
    assert server._is_another_account(*ports)


def test_it_answers_only_its_own_page_and_takes_only_uploads(port):
    status, desk = ask(port, "/")
    assert status == 303
    for foreign in (
        {"Host": f"other.invalid:{port}"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
    ):
        assert (
            ask(port, f"{desk}files?name=x.png", PNG, **foreign)[0]
            == ask(port, f"{desk}status", **foreign)[0]
            == 403
        )
    status, text = ask(
        port, f"{desk}files?name=x.png", b"", Content_Length=str(MAX_UPLOAD + 1)
    )  # with no body
    assert status == 413 and "2 GB" in text
    assert ask(port, f"{desk}files?name=../folder/x.png", PNG, Origin=f"http://127.0.0.1:{port}")[0] == 202
    assert [file["name"] for file in json.loads(ask(port, f"{desk}status")[1])["files"]] == ["folder/x.png"]
    assert ask(port, f"{desk}out/../case.json")[0] == ask(port, "/unknown/status")[0] == 404
    # The server is stopped next, and must be idle then for its last words to be known.
    while json.loads(ask(port, f"{desk}status")[1])["files"][0]["state"] in ("waiting", "checking"):
        time.sleep(0.05)
