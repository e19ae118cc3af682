import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from scrapy.settings import Settings

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import FormatError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.web.audit import AuditLog
from scrapy_nhsa.web.tokens import SESSION_SECONDS, Credentials, TokenFile, main_token


def options(folder, **settings):
    return Options(Settings({"NHSA_DATA_DIR": str(folder), **settings}))


def tokens(folder, **settings):
    return Credentials(options(folder, **settings), verify_jwt=lambda _: None)


def test_processes_that_start_together_agree_on_the_main_token(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        made = set(pool.map(main_token, [options(tmp_path)] * 32))
    assert len(made) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["api_token"]


def test_tokens_added_together_are_all_kept(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda n: TokenFile(tmp_path).add(f"t{n}", "read"), range(16)))
    known = tokens(tmp_path)
    assert [known.caller(token).name for token in made] == [f"t{n}" for n in range(16)]


@pytest.mark.parametrize("name", ["taken", "main", "", "two words", "x" * 65])
def test_a_taken_or_unusable_name_is_refused(tmp_path, name):
    token = TokenFile(tmp_path).add("taken", "read")
    with pytest.raises(SettingError, match="name"):
        TokenFile(tmp_path).add(name, "write")
    assert tokens(tmp_path).caller(token).role == "read"


@pytest.mark.parametrize(
    "settings",
    [{"NHSA_API_TOKEN": "口令"}, {"NHSA_API_TOKEN": "same", "NHSA_API_READ_TOKEN": "same"}],
)
def test_an_unusable_token_setting_is_named(tmp_path, settings):
    with pytest.raises(SettingError, match="NHSA_API_TOKEN"):
        tokens(tmp_path, **settings)


@pytest.mark.parametrize(
    ("content", "cause"), [('{"format": 2}', "newer release"), ("[", "Cannot read")]
)
def test_an_unreadable_file_stops_a_start_and_shuts_out_named_tokens(tmp_path, content, cause):
    named = TokenFile(tmp_path).add("reports", "read")
    running = tokens(tmp_path, NHSA_API_TOKEN="made-up")
    (tmp_path / "tokens.json").write_text(content)

    assert running.caller(named) is None
    assert running.caller("made-up").role == "write"
    with pytest.raises(FormatError, match=cause):
        tokens(tmp_path)


def test_a_session_holds_on_another_process_and_cannot_outlive_its_term(tmp_path, monkeypatch):
    one, other = tokens(tmp_path), tokens(tmp_path)
    session = one.session(one.caller(main_token(options(tmp_path))))
    expiry, signature = session.split(".")
    assert other.session_caller(session).name == "main"
    assert other.session_caller(f"{int(expiry) + 1}.{signature}") is None

    later = time.time() + SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert other.session_caller(session) is None


def test_audit_files_past_their_term_are_removed(tmp_path):
    old, kept = (tmp_path / f"{(now() - timedelta(days)).date()}.jsonl" for days in (12, 8))
    old.touch()
    kept.touch()
    AuditLog(tmp_path, keep_days=10).write(path="/医保\n")

    *earlier, today = sorted(tmp_path.iterdir())
    assert earlier == [kept]
    assert json.loads(today.read_text())["path"] == "/医保\n"


def test_a_term_that_means_for_ever_removes_no_audit_file(tmp_path):
    (tmp_path / "2001-01-01.jsonl").touch()
    AuditLog(tmp_path, keep_days=999_999).write(path="/metrics")
    assert len([*tmp_path.iterdir()]) == 2


def test_an_audit_entry_that_cannot_be_written_goes_to_the_log(tmp_path, caplog):
    (tmp_path / "audit").touch()
    AuditLog(tmp_path / "audit", keep_days=10).write(path="/metrics")
    assert "Cannot write the audit log" in caplog.text and "/metrics" in caplog.text
