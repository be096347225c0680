"""A shared picture, through the codec alone and through a simulated link."""

import io
from contextlib import suppress

import cv2
import msgspec
import numpy as np
import pytest
from callbed.shared_screen import SharedScreen, document
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from visavis.runtime.net import screen
from visavis.runtime.net.screen import ScreenReceiver, ScreenSender
from visavis.runtime.net.screen_codec import ScreenDecoder, ScreenEncoder, ScreenPatch, ScreenUpdate, SharedPicture
from visavis.scene.errors import VisavisError

TEXT = document(640, 2000)


def scrolled(top, page=0):
    """Text that scrolls beside a bar that does not."""
    return SharedPicture(np.hstack([TEXT[-360:, :90], TEXT[int(top) % 1600 :][:360, 90:]]), page)


def shows(link, receiver, picture):
    seen = link.seen[receiver]
    return bool(seen and seen.page == picture.page and np.array_equal(seen.pixels, picture.pixels))


def settle(encoder, decoders, picture, budget=2000, key=False, steps=99):
    sent = 0
    for step in range(steps):
        if not (updates := list(encoder.encode(picture, budget, key and not step))):
            break
        for data, _ in updates:
            sent += len(data)
            for decoder in decoders:
                decoder.apply(data)
    return sent


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(0, 90), st.sampled_from([1, 50, 131]), st.booleans()), min_size=1, max_size=5))
def test_everyone_ends_with_the_exact_picture_whatever_came_before_and_whenever_they_joined(steps):
    encoder, decoders = ScreenEncoder(), [ScreenDecoder()]
    for number, (top, width, joins) in enumerate(steps):
        picture = SharedPicture(TEXT[top : top + 100, 20 : 20 + width], number)
        decoders += [ScreenDecoder()] * joins
        settle(encoder, decoders, picture, 300, joins, steps=1)
    settle(encoder, decoders, picture)
    for seen in (decoder.picture() for decoder in decoders):
        assert seen.page == picture.page and cv2.PSNR(seen.pixels, picture.pixels) >= 36


def test_scrolling_costs_only_the_new_lines_and_a_newcomer_blurs_nobodys_picture():
    encoder, decoder = ScreenEncoder(), ScreenDecoder()
    whole = settle(encoder, [decoder], scrolled(0))
    assert settle(encoder, [decoder], scrolled(13), budget=9000, steps=1) < whole / 5
    assert np.array_equal(decoder.picture().pixels, scrolled(13).pixels)
    settle(encoder, [decoder, late := ScreenDecoder()], scrolled(13), key=True, steps=1)
    assert [np.array_equal(each.picture().pixels, scrolled(13).pixels) for each in (decoder, late)] == [True, False]


def test_a_newcomer_can_read_the_first_picture_of_a_slide_and_a_photo_keeps_its_colours():
    def first(pixels):
        settle(ScreenEncoder(), [decoder := ScreenDecoder()], SharedPicture(pixels), 11_000, steps=1)
        return decoder.picture().pixels[540:]  # the top is already being sharpened

    slide = document(1920, 1080, points=40)
    assert ((first(slide).min(axis=2) < 128) == (slide[540:].min(axis=2) < 128)).mean() > 0.96
    photo = cv2.resize(np.random.default_rng(0).integers(256, size=(27, 48, 3), dtype=np.uint8), (1920, 1080))
    assert cv2.PSNR(first(photo), photo[540:]) > 25


def test_a_stream_of_newcomers_does_not_keep_the_picture_blurred():
    encoder, decoder = ScreenEncoder(), ScreenDecoder()
    for _ in range(4):
        settle(encoder, [decoder], scrolled(0), key=True, steps=2)
    assert np.array_equal(decoder.picture().pixels, scrolled(0).pixels)


@pytest.mark.parametrize(("size", "sent"), [((3840, 2160), (1920, 1080)), ((9000, 9), (3000, 3))])
def test_a_huge_screen_is_sent_smaller(size, sent):
    settle(ScreenEncoder(), [decoder := ScreenDecoder()], SharedPicture(np.zeros((*size[::-1], 3), np.uint8)))
    assert decoder.picture().pixels.shape[1::-1] == sent


@pytest.mark.slow
def test_a_narrow_lossy_link_carries_the_picture_without_delaying_voice():
    link = SharedScreen(bit_s=1e6, loss=0.05, delay_s=0.02)
    first = link.join()
    link.run(8, lambda time_s: scrolled(3000 * time_s))
    assert link.sent_bytes * 8 / 8 > 500_000 and np.percentile(link.talk_waits_s, 97) < 0.02
    slide, late = scrolled(7, page=3), link.join()
    link.run(2, lambda _: slide)
    assert shows(link, first, slide) and shows(link, late, slide)
    sent = link.sent_bytes
    link.run(3, lambda _: slide)
    assert (link.sent_bytes - sent) * 8 / 3 < 10_000


@pytest.mark.slow
def test_the_picture_recovers_from_an_outage_and_from_a_new_sender_and_keeps_to_its_rate():
    link = SharedScreen()
    guest = link.join()
    link.run(6, lambda time_s: scrolled(3000 * time_s))
    assert link.sent_bytes * 8 / 6 < 1_500_000
    link.loss = 1
    link.run(5, lambda time_s: scrolled(30 * time_s))
    link.loss, still = 0, scrolled(900)
    assert link.run(9, lambda _: still, lambda: shows(link, guest, still)) < 9
    link.sender, still = ScreenSender(), scrolled(0)
    assert link.run(2, lambda _: still, lambda: shows(link, guest, still)) < 2


def test_a_passing_queue_costs_little_and_a_newcomer_does_not_inherit_a_slow_rate():
    pace = screen.SendRate()
    pace.take(screen.ScreenReport(False, [], 8, 100, 0), 1, True)  # after a pause, so that few bytes have arrived
    assert 0.75 * screen.FIRST_RATE < pace.rate < screen.FIRST_RATE
    for now_s in range(2, 9):
        pace.take(screen.ScreenReport(False, [], 300, 100, 0), now_s, True)
    assert pace.rate == screen.SLOWEST
    pace.start_afresh()
    assert pace.rate == screen.FIRST_RATE


def webp(size, **options):
    Image.new("RGBA" if options.pop("alpha", False) else "RGB", size).save(file := io.BytesIO(), "WEBP", **options)
    return file.getvalue()


def test_an_update_past_a_limit_is_refused():
    (data, _), *_ = ScreenEncoder().encode(SharedPicture(TEXT[:32, :32]), 9000)
    (sound,) = msgspec.msgpack.decode(data, type=ScreenUpdate).patches
    pictures = webp((33, 32)), webp((32, 33), lossless=True), webp((32, 32), alpha=True), b"\x89PNG" * 9
    wrong = [[ScreenPatch(sound.cells, each)] for each in pictures] + [[ScreenPatch(b"", sound.pixels)], [sound] * 3]
    updates = [ScreenUpdate((32, 32), 0, True, patches) for patches in wrong]
    updates += [ScreenUpdate(size, 0, True, []) for size in ((4097, 1), (2561, 1440), (0, 1))]
    for update in (*updates, ScreenUpdate((32, 32), 0, False, [sound])):
        with pytest.raises(VisavisError):
            ScreenDecoder().apply(msgspec.msgpack.encode(update))


def test_damaged_updates_datagrams_and_reports_raise_nothing_else():
    random, encoder, sender = np.random.default_rng(0), ScreenEncoder(), ScreenSender()

    def damaged(data, reach):
        changed = bytearray(data[: random.integers(len(data) * 9) + 1])
        for place in random.integers(min(reach, len(changed)), size=random.integers(3)):
            changed[place] = random.integers(256)
        return bytes(changed)

    pictures = [SharedPicture(TEXT[top : top + 90, :90]) for top in (0, 9)]
    updates = [data for picture in pictures for data, _ in encoder.encode(picture, 500)]
    sender.offer(pictures[0], 1)
    datagrams = [datagram for step in range(99) for datagram in sender.datagrams(1 + step / 99)]
    for now_s in range(2, 300):
        decoder, receiver = ScreenDecoder(), ScreenReceiver()
        with suppress(VisavisError):
            for update in updates:
                decoder.apply(damaged(update, 99))
        for datagram in datagrams:
            receiver.take(damaged(datagram, 40), now_s)
        assert not (picture := receiver.picture()) or picture.pixels.dtype == np.uint8
        if report := receiver.report(now_s + 0.2):
            assert len(report) <= screen.MAX_REPORT_BYTES
            sender.take_report(1, damaged(report, 99), now_s)
        assert all(len(each) <= screen.MAX_DATAGRAM_BYTES for each in sender.datagrams(now_s))
