"""The runner of the manual notices a page that is wrong."""

import psutil
import pytest
from pages import broken_links
from scratch import ManualError, run_page
from shown import matches

pytestmark = pytest.mark.linux("the manual is run only there")

GAME = "<!-- run: gmcp run --detach -- gmcp sample -->\n"


@pytest.fixture
def page(tmp_path):
    def write(text):
        path = tmp_path / "page.md"
        path.write_text(text)
        return path

    return write


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("Text.\n```sh\ngmcp no-such-verb\ntrue\n```", "page.md:2: this failed"),
        ("```sh\ngmcp no-such-verb | cat\n```", "this failed"),
        (GAME + '```console\n$ gmcp call state\n{"x":99,…}\n```', "The page shows"),
        ("```console\n$ echo unshown\n```", "The page shows"),
        ("```console\n$ false\n```", "this failed"),
        ("<!-- fails: true -->\n```console\n$ true\n```", "should have failed"),
        ("<!-- keeps running: echo -->\n```console\n$ echo a\nb\n```", "The page shows"),
        ("<!-- not run: why -->\n```sh\ntrue\n```\n```sh\nfalse\n```", "page.md:5: this failed"),
        ("<!-- not run -->\n```sh\nfalse\n```", "needs a colon"),
        ("<!-- fiel: a -->", "not a comment that the runner knows"),
        ("```sh\nfalse && true\ntrue\n```", "would go unnoticed"),
        ("```sh\nexport A=$(false)\n```", "would go unnoticed"),
        ("```bash\ntrue\n```", "mark the block"),
    ],
)
def test_a_wrong_page_fails(page, tmp_path, text, complaint):
    with pytest.raises(ManualError, match=complaint):
        run_page(page(text), tmp_path)


def test_blocks_share_files_and_a_shell_and_leave_no_process(page, tmp_path):
    text = f"""{GAME}
<!-- run: mkdir inner; cd inner; name=notes -->
<!-- file: notes -->
```text
one
```
<!-- add to: notes -->
```text
two
```
<!-- keeps running: tail -->
```console
$ tail -f $name
one
two
```
"""
    run_page(page(text), tmp_path)
    left = [
        it
        for it in psutil.process_iter(["environ"])
        if (it.info["environ"] or {}).get("MANUAL_SCRATCH", "").startswith(str(tmp_path))
    ]
    assert left == []


def test_only_what_varies_may_differ():
    shown = "a-1 (97tfpgh48khu) 127.0.0.1:24354 81 0s /home/me/a 2400 at 60 s\n…\nlast …\n"
    printed = "a-1 (uwy7m9mqrigq) 127.0.0.1:20763 9 1m5s /srv/b 2400 at 60 s\nb\nc\nlast one\n"
    assert matches(shown, printed)
    changes = {"2400": "1", "60 s": "0 s", "a-1": "a-2", "last": "first", "one": "one\nmore"}
    for right, wrong in changes.items():
        assert not matches(shown, printed.replace(right, wrong))


def test_broken_links_are_found(page):
    links = "[a](#a-gmcptoml) [b](page.md#a-gmcptoml-1) [c](#gone) [d](gone.md) `[e](code)`"
    path = page(f"# A `gmcp.toml`\n## A gmcp.toml\n```sh\n# gone\n```\n{links}")
    assert broken_links(path) == ["#gone", "gone.md"]
