"""``fetch`` against a loopback server. No other address can be reached from these tests."""

import gzip
import io
import shlex
import socket
import threading
import time
from contextlib import suppress
from email.utils import formatdate
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import pytest
from typer.testing import CliRunner

import genesift
from genesift import InputError
from genesift.cli.app import app
from genesift.engine.api import fetch as command
from genesift.engine.io.geo import cache as contents
from genesift.engine.io.geo import server
from genesift.engine.io.geo.server import FetchError
from tests.engine.io.test_raw_files import damaged
from tests.reference.affy import formats_folder

LISTING = "/geo/series/GSE10nnn/GSE10072/matrix/"
NAME = "GSE10072_series_matrix.txt.gz"
MATRIX = LISTING + NAME
ANNOTATION = "/geo/platforms/GPLnnn/GPL96/annot/GPL96.annot.gz"
FAMILY = "/geo/platforms/GPL6nnn/GPL6480/soft/GPL6480_family.soft.gz"
CAPTCHA = b"<!doctype html><html><title>Checking your browser - reCAPTCHA</title></html>"
TABLE = b"!platform_table_begin\nID\tGene symbol\np0\tTP53\n!platform_table_end\n"
CERTIFICATES = httpx.create_ssl_context()
"""Loading them for each client would take most of the tests' time."""


class Reply(NamedTuple):
    body: bytes = b""
    status: int = 200
    headers: tuple = ()
    length: int | None = None
    """What Content-Length claims."""
    silent: bool = False


def listing(*names):
    return Reply("".join(f'<a href="{name}">{name}</a>\n' for name in ("/geo/", *names)).encode())


def matrix_text(series="GSE10072", platform="GPL96", rows=3):
    head = f'!Series_geo_accession\t"{series}"\n!Sample_platform_id\t"{platform}"\t"{platform}"\n'
    table = '"ID_REF"\t"GSM1"\t"GSM2"\n' + "".join(f'"p{k}"\t{k}\t1.5\n' for k in range(rows))
    return f"{head}!series_matrix_table_begin\n{table}!series_matrix_table_end\n".encode()


def packed(text):
    return Reply(gzip.compress(text, mtime=0))


WHOLE = packed(matrix_text())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """A path's replies are sent in turn, and the last one from then on."""
        self.server.asked.append(self.path)
        replies = self.server.replies.get(self.path, [Reply(status=404)])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        with suppress(ConnectionError):
            if reply.silent:
                self.rfile.read()
                return
            self.send_response(reply.status)
            for header in (*reply.headers, ("Content-Length", reply.length or len(reply.body))):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def geo(tmp_path, monkeypatch):
    """The server, which stands in for the default one too. Waits are recorded, and not slept."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.address, http.cache = f"http://127.0.0.1:{http.server_port}/geo", tmp_path / "my cache"
        http.asked, http.waits = [], []
        annotation = packed(b"^Annotation\n!Annotation_platform = GPL96\n" + TABLE)
        http.replies = {LISTING: [listing(NAME)], MATRIX: [WHOLE], ANNOTATION: [annotation]}
        look_up = socket.getaddrinfo

        def only_this_server(host, port, *more):
            assert (host, port) == http.server_address
            return look_up(host, port, *more)

        monkeypatch.setattr(socket, "getaddrinfo", only_this_server)
        monkeypatch.setattr(httpx, "Client", partial(httpx.Client, verify=CERTIFICATES))
        monkeypatch.setattr(command, "NCBI", http.address)
        monkeypatch.setattr(server, "sleep", http.waits.append)
        monkeypatch.setenv("GENESIFT_GEO_SERVER", http.address)
        monkeypatch.setenv("GENESIFT_CACHE", str(http.cache))
        monkeypatch.setenv("no_proxy", "*")
        thread = threading.Thread(target=http.serve_forever, args=(0.005,))
        thread.start()
        yield http
        http.shutdown()
        thread.join()


def kept(geo):
    return sorted(path.name for path in geo.cache.iterdir())


def retry_waits(geo):
    return [wait for wait in geo.waits if wait > server.REQUEST_GAP_SECONDS]


@pytest.mark.parametrize(
    ("accession", "place"),
    [("GSE1", "series/GSEnnn"), ("GSE2088", "series/GSE2nnn"), ("GPL570", "platforms/GPLnnn")],
)
def test_layout(accession, place):
    assert contents.folder(accession, "soft") == f"{place}/{accession}/soft/"


def test_command_fetches_once(geo):
    first, second = (CliRunner().invoke(app, ["fetch", "gse10072", "GSE10072"]) for _ in range(2))
    assert geo.asked == [LISTING, MATRIX, ANNOTATION]
    assert (geo.cache / NAME).read_bytes() == WHOLE.body
    assert "GSE10072 on GPL96: 2 samples, 3 rows" in first.stdout
    assert f"genesift find '{geo.cache / NAME}' --platform '{geo.cache / 'GPL96.annot.gz'}'" in first.stdout
    assert (first.stdout.count("in the cache"), second.stdout.count("in the cache")) == (0, 2)
    assert 0 < max(geo.waits) <= server.REQUEST_GAP_SECONDS


def test_options_come_before_the_environment(geo, tmp_path):
    geo.replies[ANNOTATION.replace("/geo/", "/geo/mirror/")] = geo.replies.pop(ANNOTATION)
    options = ["--server", f"{geo.address}/mirror/", "--cache", str(tmp_path / "other")]
    assert CliRunner().invoke(app, ["fetch", "GPL96", *options]).exit_code == 0
    assert (tmp_path / "other" / "GPL96.annot.gz").exists()


@pytest.mark.parametrize("whole", [[], ["GSE10072-GPL7_series_matrix.txt.gz"]])
def test_every_part_of_a_split_series(geo, whole):
    parts = [f"GSE10072{'-GPL96' * len(whole)}_series_matrix-{k}.txt.gz" for k in (1, 2, 10)]
    geo.replies |= {LISTING + name: [WHOLE] for name in parts} | {LISTING: [listing(*whole, *sorted(parts))]}
    geo.replies |= {LISTING + name: [packed(matrix_text(platform="GPL7"))] for name in whole}
    result = genesift.fetch("GSE10072")
    assert [matrix.path.name for matrix in result.matrices] == [*whole, *parts]
    assert f"genesift find {shlex.join(str(geo.cache / name) for name in parts)} --platform" in result.report()


def test_several_platforms_and_one_without_annotation(geo):
    names = {platform: f"GSE10072-{platform}_series_matrix.txt.gz" for platform in ("GPL6480", "GPL7", "GPL8", "GPL96")}
    geo.replies[LISTING] = [listing(*names.values())]
    for platform, name in names.items():
        geo.replies[LISTING + name] = [packed(matrix_text(platform=platform, rows=0 if platform == "GPL7" else 3))]
    record = b"^DATABASE = GeoMiame\n^PLATFORM = GPL6480\n" + TABLE
    samples = b"^SAMPLE = GSM1\n" + np.random.default_rng(0).bytes(200_000)
    # The rest of this terabyte never comes, and is not needed.
    geo.replies[FAMILY] = [packed(record + samples)._replace(length=10**12)]

    result = genesift.fetch("GSE10072")
    assert [(matrix.platform, matrix.path.name) for matrix in result.matrices] == list(names.items())
    tables = {"GPL6480": geo.cache / "GPL6480.soft.gz", "GPL8": None, "GPL96": geo.cache / "GPL96.annot.gz"}
    assert result.platforms == tables
    assert gzip.decompress(tables["GPL6480"].read_bytes()) == record
    assert "GPL7 has samples but no values" in result.report()
    assert "GPL8: the server has no table" in result.report()
    assert "<td>GSE10072 on GPL7</td>" in result._repr_html_()
    geo.asked.clear()
    assert genesift.fetch("GSE10072").fetched == []
    assert all("GPL8" in path for path in geo.asked)


def test_real_files_pass(geo):
    folder = formats_folder() or pytest.skip("GENESIFT_DATA has no sample formats")
    for series in ("GSE51280", "GSE99709"):
        place, name = f"/geo/{contents.folder(series, 'matrix')}", f"{series}_series_matrix.txt.gz"
        geo.replies |= {place: [listing(name)], place + name: [Reply((folder / "series_matrix" / name).read_bytes())]}
    for path in ("GPLnnn/GPL97/annot/GPL97.annot.gz", "GPL6nnn/GPL6096/soft/GPL6096_family.soft.gz"):
        geo.replies[f"/geo/platforms/{path}"] = [Reply((folder / "gpl" / path.rpartition("/")[2]).read_bytes())]
    result = genesift.fetch(["GSE51280", "GSE99709", "GPL97", "GPL6096"])
    assert [(one.platform, one.samples, one.rows) for one in result.matrices] == [
        ("GPL17590", 24, 123),
        ("GPL17021", 12, 0),
    ]
    assert [result.platforms[name].name for name in ("GPL97", "GPL6096")] == ["GPL97.annot.gz", "GPL6096.soft.gz"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(WHOLE.body[:50], length=len(WHOLE.body)), "the connection failed"),
        (Reply(WHOLE.body[:-4]), "truncated or damaged"),
        (Reply(WHOLE.body[:-8] + bytes(8)), "truncated or damaged"),
        (packed(matrix_text()[:-30]), "truncated before the end"),
        (Reply(), "empty"),
        (Reply(status=403), "403 Forbidden"),
        (Reply(status=429), "429 Too Many Requests"),
        (Reply(status=503, headers=[("Retry-After", "soon")]), "503"),
    ],
)
def test_passing_faults_are_tried_again(geo, reply, cause):
    geo.replies[MATRIX] = [reply] * 4 + [WHOLE]
    with pytest.raises(InputError, match=f"{NAME} could not be fetched: .*{cause}.*try 3 of 3"):
        genesift.fetch("GSE10072", retries=2)
    assert (geo.asked.count(MATRIX), retry_waits(geo), kept(geo)) == (3, [1, 2], ["GSE10072.html"])
    assert genesift.fetch("GSE10072").matrices[0].path.read_bytes() == WHOLE.body


@pytest.mark.parametrize(
    ("path", "reply", "cause"),
    [
        (LISTING, Reply(CAPTCHA), "CAPTCHA"),
        (MATRIX, Reply(CAPTCHA), "CAPTCHA"),
        (ANNOTATION, Reply(CAPTCHA), "CAPTCHA"),
        (LISTING, Reply(status=404), "Check that GSE10072 is right and public"),
        (LISTING, listing(), "lists no series matrix"),
        (MATRIX, packed(matrix_text("GSE1")), "not a series matrix of GSE10072"),
        (MATRIX, packed(matrix_text(platform="../GPL96")), "not a series matrix of GSE10072"),
        (ANNOTATION, packed(b"^PLATFORM = GPL97\n" + TABLE), "not a record of the platform GPL96"),
        (MATRIX, Reply(status=401), "401 Unauthorized"),
        (
            MATRIX,
            Reply(status=302, headers=[("Location", "/elsewhere")]),
            "'/elsewhere', and redirects are not followed",
        ),
        (MATRIX, Reply(status=429, headers=[("Retry-After", "86400")]), "a wait of 86,400 s"),
    ],
)
def test_lasting_faults_stop_at_once(geo, path, reply, cause):
    geo.replies[path] = [reply]
    done = CliRunner().invoke(app, ["fetch", "GSE10072"], catch_exceptions=False)
    assert done.exit_code == 2
    assert f"{path} could not be fetched" in done.stderr
    assert cause in done.stderr
    assert geo.asked.index(path) == len(geo.asked) - 1 == len(kept(geo))


def test_retry_after_in_seconds_or_as_a_date(geo):
    waits = ("30", formatdate(time.time() + 90, usegmt=True))
    geo.replies[MATRIX] = [*(Reply(status=429, headers=[("Retry-After", wait)]) for wait in waits), WHOLE]
    genesift.fetch("GSE10072")
    assert retry_waits(geo) == [30, pytest.approx(88, abs=3)]


def test_silent_server(geo):
    geo.replies[LISTING] = [Reply(silent=True)]
    with pytest.raises(InputError, match="did not respond for 1 s"):
        genesift.fetch("GSE10072", timeout=1, retries=0)


def test_slow_server(monkeypatch):
    monkeypatch.setattr(server, "monotonic", iter(range(0, 10_000, 100)).__next__)
    with pytest.raises(InputError, match="under 1,000 bytes a second"):
        genesift.fetch("GSE10072", retries=0)


def test_gzip_named_as_the_encoding_stays_packed(geo):
    geo.replies[MATRIX] = [WHOLE._replace(headers=[("Content-Encoding", "gzip")])]
    assert genesift.fetch("GSE10072").matrices[0].path.read_bytes() == WHOLE.body


def test_listed_names_stay_in_the_cache(geo, tmp_path):
    others = ["../outside_series_matrix.txt.gz", f"..%2F{NAME}", f"..\\{NAME}", "GSE10072-/../x_series_matrix.txt.gz"]
    geo.replies[LISTING] = [listing(f"../../{NAME}", f"{tmp_path}/{NAME}", *others)]
    genesift.fetch("GSE10072")
    assert geo.asked == [LISTING, MATRIX, ANNOTATION]
    assert (kept(geo), list(tmp_path.iterdir())) == (["GPL96.annot.gz", "GSE10072.html", NAME], [geo.cache])


def test_damaged_cache_and_refresh(geo):
    genesift.fetch("GSE10072")
    (geo.cache / NAME).write_bytes(WHOLE.body[:40])
    assert genesift.fetch("GSE10072").fetched == [geo.cache / NAME]
    assert len(genesift.fetch("GSE10072", refresh=True).fetched) == 3
    geo.replies[MATRIX] = [Reply(CAPTCHA)]
    with pytest.raises(InputError, match="CAPTCHA"):
        genesift.fetch("GSE10072", refresh=True)
    assert (geo.cache / NAME).read_bytes() == WHOLE.body


@pytest.mark.parametrize(
    ("module", "limit"), [(server, "MAX_BYTES"), (contents, "MAX_TEXT_BYTES"), (contents, "MAX_LINE_BYTES")]
)
def test_limits(geo, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1_000)
    geo.replies[MATRIX] = [packed(bytes(5_000) + b"\n" + matrix_text(rows=900))]
    with pytest.raises(InputError, match="the limit"):
        genesift.fetch("GSE10072")
    assert kept(geo) == ["GSE10072.html"]


def test_bad_requests(geo, tmp_path):
    (tmp_path / "file").touch()
    for accessions, options, message in [
        ([], {}, "No accession"),
        (["GSE10072", "GSE1/../2"], {}, "not a GEO series or platform"),
        ("GSE10072", {"server": geo.address.removeprefix("http://")}, "not a web address"),
        ("GSE10072", {"retries": 99}, "--retries"),
        ("GSE10072", {"timeout": 0}, "--timeout"),
        ("GSE10072", {"cache": tmp_path / "file"}, "Choose another --cache"),
    ]:
        with pytest.raises(InputError, match=message):
            genesift.fetch(accessions, **options)
    assert geo.asked == []
    with pytest.raises(InputError, match="no table of probes for GPL5"):
        genesift.fetch("GPL5")


def test_unusable_proxy(geo, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("all_proxy", f"unknown://127.0.0.1:{geo.server_port}")
    with pytest.raises(InputError, match="Check HTTPS_PROXY"):
        genesift.fetch("GSE10072")


@pytest.mark.parametrize(
    ("path", "check"),
    [
        (LISTING, partial(contents.check_listing, "GSE10072")),
        (MATRIX, partial(contents.check_matrix, "GSE10072", Path(NAME))),
        (ANNOTATION, partial(contents.check_platform, "GPL96")),
        (ANNOTATION, lambda file: contents.copy_platform_record(file, io.BytesIO())),
    ],
)
def test_fuzz(geo, path, check):
    random, whole, refused = np.random.default_rng(0), geo.replies[path][0].body, 0
    for k in range(400):
        inside = k % 2 and path != LISTING
        body = gzip.compress(damaged(gzip.decompress(whole), random)) if inside else damaged(whole, random)
        try:
            check(io.BufferedReader(io.BytesIO(body)))
        except FetchError:
            refused += 1
    assert refused > 100
