import http.client
import json
import os
import re
import signal
import subprocess
import sys
import zipfile

import pytest
from playwright.sync_api import expect

from input_pipeline.media.images import encode
from magjax_check.server import MAX_UPLOAD, Case, _CheckUploads
from tests.magjax.commands.test_detect import PIXELS
from tests.support import ROOT

PNG = encode(PIXELS, "PNG")
SCRIPT = """
import sys, webbrowser, magjax_check.main, forensics_core.checking, forensics_core.runner
webbrowser.open = lambda address: None
forensics_core.checking.ProvenanceCheck.load = lambda self: print("loaded", file=sys.stderr)
forensics_core.runner._ROOM = 100_000
sys.exit(magjax_check.main.main(["--serve", "--checks=provenance"]))
"""
HAND_OVER = """([kind, name, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name));
  const Kind = kind === "drop" ? DragEvent : ClipboardEvent;
  document.dispatchEvent(new Kind(kind, { dataTransfer: data, clipboardData: data }));
}"""
WAIT = {"timeout": 60_000}


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    """Of our own server. When it is stopped, it must have loaded once, and leave nothing."""
    folder, pipes = tmp_path_factory.mktemp("uploads"), dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(
        [sys.executable, "-c", SCRIPT], cwd=ROOT, env=os.environ | {"TMPDIR": str(folder)}, text=True, **pipes
    )
    try:
        yield int(re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())[1])
        assert list(folder.iterdir())
    finally:
        process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert (process.returncode, said.split(), list(folder.iterdir())) == (143, ["loaded", "Terminated."], [])


def ask(port, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(
        "GET" if body is None else "POST", path, body, {k.replace("_", "-"): v for k, v in headers.items()}
    )
    answer = connection.getresponse()
    return answer.status, answer.getheader("location") or answer.read().decode()


def test_files_are_dropped_pasted_and_chosen_in_tabs_that_do_not_mix(browser, port):
    with browser.new_context() as context:
        first, second, faults, origin = (
            context.new_page(),
            context.new_page(),
            [],
            f"http://127.0.0.1:{port}/",
        )
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda r: r.url.startswith((origin, "data:", "blob:")) or faults.append(r.url))
        for tab in first, second:
            tab.goto(origin)
        first.evaluate(HAND_OVER, ["drop", "<u>bad.jpg", [1, 2, 3]])
        expect(first.locator("#problems")).to_have_text(
            "<u>bad.jpg is empty, damaged or not an image.", **WAIT
        )
        for _ in range(2):
            first.evaluate(HAND_OVER, ["paste", "image.png", list(PNG)])
        second.set_input_files(
            "#files", [{"name": f"{n}.png", "mimeType": "image/png", "buffer": PNG} for n in range(5)]
        )
        expect(first.locator("#status")).to_have_text("All done: 3.", **WAIT)
        expect(second.locator("#status")).to_have_text("All done: 5.", **WAIT)
        first.reload()
        expect(first.frame_locator("#report").locator(".card h2")).to_have_text(
            ["image.png", "image (2).png"], **WAIT
        )
        expect(second.frame_locator("#report").locator(".card")).to_have_count(5, **WAIT)
        second.frame_locator("#report").locator(
            ".card summary"
        ).last.click()  # its picture is beside the page
        expect(second.frame_locator("#report").locator("#f5")).to_have_attribute(
            "href", re.compile("^data:image/png"), **WAIT
        )

        saved = []
        for tab in first, second:
            with tab.expect_download() as download:
                tab.get_by_text("Download the report").click()
            saved.append(download.value.path())
        assert "image (2).png" in saved[0].read_text() and "uploads" not in saved[0].read_text()
        assert {"report.html", "results.json", "report_files/4.png.1.js"} <= set(
            zipfile.ZipFile(saved[1]).namelist()
        )
    assert not faults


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
    assert [file["name"] for file in json.loads(ask(port, f"{desk}status")[1])["files"]] == ["_folder_x.png"]
    assert ask(port, f"{desk}out/../uploads/_folder_x.png")[0] == ask(port, "/unknown/status")[0] == 404


def test_a_report_that_lacks_a_dropped_file_says_so_and_a_late_sidecar_counts(tmp_path):
    def drop(name, content=PNG):
        (tmp_path / "received").write_bytes(content)
        case.add(name, tmp_path / "received")

    def results():
        return json.loads(case.report()["results.json"])

    case, command = Case(tmp_path), _CheckUploads.from_flags("provenance", None, None, None)
    case.uploads.mkdir()
    drop("a.png")
    command.check_new_files(case, False)
    drop("<b>.png")
    assert (results()["complete"], results()["pending"]) == (False, ["<b>.png"])
    assert re.search(rb"incomplete.*&lt;b&gt;.png", case.report()["report.html"], re.S)
    command.check_new_files(case, False)
    assert results()["complete"] and b"incomplete" not in case.report()["report.html"]
    assert not any(os.fsencode(tmp_path) in content for content in case.report().values())

    for name in "a.c2pa", "other.c2pa":
        drop(name, b"damaged")
    assert results()["pending"] == ["a.png"] and case.status()["unused"] == ["other.c2pa"]
    command.check_new_files(case, False)
    assert [each["findings"]["provenance"]["credentials"] for each in results()["results"]] == [
        "invalid",
        "none",
    ]
