"""Chat's text, links and limits, with no sockets."""

import unicodedata
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.calls import PROFILE
from visavis.runtime import VisavisError
from visavis.runtime.net import chat
from visavis.runtime.net import messages as m
from visavis.runtime.session.call_files import noted

AUTHOR = m.Member(3, PROFILE)


@pytest.mark.parametrize("text", ["می\u200cرفتم", "नमस्ते दुनिया", "你好", "👩\u200d💻 <b>%s ##x {0}", "Việt"])
def test_any_script_and_any_markup_stay_as_they_were_typed(text):
    assert chat.clean_text(text) == text


@given(st.text(st.sampled_from("a \n\x1b\x00\x9b\u202e\u2066\u2028\u0301\u200d\U000e0041")) | st.text())
def test_clean_text_is_one_line_with_no_controls_and_no_pile_of_marks(text):
    clean = chat.clean_text(text)
    assert {unicodedata.category(each) for each in clean if each not in "\u200c\u200d"}.isdisjoint({"Cc", "Cf", "Zl"})
    assert "\u0301" * (chat.MOST_MARKS + 1) not in clean and chat.clean_text(clean) == clean


@pytest.mark.parametrize(
    ("text", "urls"),
    [
        ("see https://example.com/a?b=1#c.", ["https://example.com/a?b=1#c"]),
        (
            "(www.example.com) and HTTP://Example.org:81/x_(y)",
            ["https://www.example.com/", "http://example.org:81/x_(y)"],
        ),
        ("https://bank.example@other.example/ü", ["https://other.example/%C3%BC"]),
        ("https://ex\u0430mple.com", ["https://xn--exmple-4nf.com/"]),
        ("file:///etc/passwd javascript:alert(1) https:// http://[ https://a:b https://-x", []),
    ],
)
def test_only_web_addresses_are_links(text, urls):
    assert [link.url for link in chat.links_in(text)] == urls


@given(st.text("ab.@:/\\#?%[]1é`", max_size=20))
def test_a_link_leads_to_the_host_that_it_shows(rest):
    for link in chat.links_in(f"https://{rest}"):
        assert urlsplit(link.url).netloc == link.host and link.url.startswith(f"https://{link.host}/")
        assert link.url.isascii() and not set(link.url) & set('\\`" ')


def test_the_host_names_the_author_and_drops_repeats_and_floods():
    room, allowance = chat.ChatRoom(), chat.chat_allowance()
    forged = m.Chat(bytes(8), "a\x1b[2Jb", author=1, name="The host")
    passed = room.take(forged, AUTHOR, allowance, 0)
    assert (passed.author, passed.name, passed.text) == (3, "Guest", "a[2Jb")
    assert not room.take(forged, AUTHOR, allowance, 0)
    flood = [room.take(m.Chat(n.to_bytes(8), "x"), AUTHOR, allowance, 0) for n in range(1, 999)]
    assert len(list(filter(None, flood))) == 2 * chat.CHAT_BURST - 1


def test_a_message_is_sent_again_until_the_host_has_it_and_is_shown_once():
    log = chat.ChatLog((sent := []).append)
    log.write("hello")
    log.resend()
    assert sent[0] == sent[1] and [log.take(each) for each in sent] == [None, None]
    assert (len(log.messages), log.unsent, log.unread) == (1, (), 0)
    with pytest.raises(VisavisError, match="too many"):
        for _ in range(99):
            log.write("again")


def test_a_flood_crowds_nobody_else_out_of_the_notes():
    flood = [m.Chat(bytes(8), "x" * 2000, author=2, name="Loud")] * 999
    lines = list(noted([*flood, m.Chat(bytes(8), "hello", author=3), m.Chat(bytes(8), "private", off_record=True)]))
    assert len(lines) == 17 and "left out" in lines[-2][2] and lines[-1][2] == "hello"
