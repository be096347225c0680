"""Real `visavis` processes in network namespaces, with real routers' rules, coturn and Janus."""

import json
import re
import signal
import subprocess
import sys

import av
import pytest
from call_jobs.camera import camera_clip
from callbed.network import wait_for
from callbed.programs import JANUS_URL, Program, caddy, coturn, host, janus, join, screen, scripted, standing_room
from support.calls import needs
from support.pdf import numbered, write_pdf
from visavis.runtime import Playback

DEMO = "--headless", "--source", "demo"


pytestmark = [pytest.mark.slow, needs()]


def flows(program, key="faces", peer=0, udp=True):
    """Wait until more of a peer's packets have come, and with `udp`, none of them by way of the host."""
    first = program.stats()["peers"][peer]

    def more():
        now = program.stats()["peers"][peer]
        if udp and now["relayed_packets"] != first["relayed_packets"]:
            first.update(now)
        return now[key] > first[key] + 10

    wait_for(more, f"{key} at {program.name}", step_s=0.1)


def both_see(*programs, udp=True):
    for program in programs:
        program.sees()
        flows(program, udp=udp)


@pytest.mark.newest
def test_two_people_see_and_hear_each_other_and_contact_nobody_else(network, data, tmp_path):
    here, there = network.machine(), network.machine()
    for machine, other in ((here, there), (there, here)):
        machine.shell(f"""
            ip route add default via {other.address}
            nft 'table ip watch {{ chain out {{ type filter hook output priority 0;
                ip daddr != {{ {here.address}, {there.address}, 127.0.0.1 }} counter drop; }}; }}'""")
    source = "--headless", "--source", camera_clip(data / "faces/pyfeat_webcam.mp4", tmp_path / "camera.mkv")
    first = host(here, *source, "--name", "Host", "--allow-recording", PYTHONPROFILEIMPORTTIME="1")
    outputs = "--out", tmp_path / "call.mp4", "--record", tmp_path / "call.rec", "--stats", tmp_path / "call.json"
    second = join(there, "Guest", "lee", *source, *outputs, "--size", "320x180")
    both_see(first, second)
    for program in (first, second):
        flows(program, "voice_frames")
    wait_for(lambda: first.stats()["frames"] > 80, "the file to start again", step_s=0.2)
    assert "(recording)" in first.ask("who", "listed")
    assert (first.finish(), second.process.wait(60)) == (0, 0)

    assert "The host has ended the call" in second.said and " torch" not in first.said
    stats = json.loads((tmp_path / "call.json").read_text())
    assert stats["tracked_frames"] > 0.9 * stats["frames"] and stats["latency_ms"]["p50"] > 0
    assert [(peer["name"], peer["refused_packets"]) for peer in stats["peers"]] == [("Host", 0)]
    playback = Playback([tmp_path / "call.rec"])
    faces = {
        p.face.tobytes() for moment in playback.moments() for who, p in moment.presences.items() if who.name == "Host"
    }
    assert len(faces) > 10
    with av.open(tmp_path / "call.mp4") as video:
        middles = [
            frame.to_ndarray(format="rgb24")[38:62, 152:168].mean(axis=(0, 1)) for frame in video.decode(video=0)
        ]
    # The first pictures come before the host's avatar has, and the last may come after the host has left.
    assert sum(red > blue + 20 for red, _, blue in middles) > 3, "the middle of the picture is a face"
    assert all("packets 0 " in machine.shell("nft list table ip watch") for machine in (here, there))


def test_a_blocked_path_goes_over_tcp_and_says_what_to_set(network):
    here, there = network.machine(), network.machine()
    there.drop("ip protocol udp")
    programs = host(here, *DEMO), join(there, "Guest", *DEMO)
    both_see(*programs, udp=False)
    for program in programs:
        program.hears("--turn turn:HOST")
    there.drop(None)
    both_see(*programs)
    before = programs[1].stats()["peers"][0]["relayed_packets"]
    there.drop("ip protocol udp")  # one way only, and while the link is up
    wait_for(lambda: programs[1].stats()["peers"][0]["relayed_packets"] > before + 30, "TCP again", step_s=0.1)


@needs("caddy", "janus")
@pytest.mark.parametrize("sfu", [(), ("--sfu", JANUS_URL)], ids=["mesh", "janus"])
def test_a_whole_call_fits_through_caddy_and_takes_to_udp_when_it_can(network, tmp_path, sfu):
    server, here, there = (network.machine() for _ in range(3))
    server.drop(f"ip saddr {there.address} meta l4proto udp")
    caddy(server)
    if sfu:
        janus(server)
    keeper, link = standing_room(server, *sfu), (tmp_path / "invite").read_text()
    speaker = scripted(here, "speaker", 1)
    slides = "--present", write_pdf(tmp_path / "a.pdf", numbered(3))
    walled = join(there, "Walled", *DEMO, *slides, "--allow-recording")
    walled.sees()
    flows(walled, "voice_frames", udp=False)
    other = join(here, "Other", "--headless", "--source", "none", "--record", recording := tmp_path / "call.rec")
    other.sees(2)
    walled.type("say hello")
    other.hears("Walled writes: hello")
    walled.type("page 3")
    wait_for(lambda: re.search(rb"slide:\w+:2\n", recording.read_bytes()), "the third page", step_s=0.2)
    names = [peer["name"] for peer in other.stats()["peers"]]
    assert other.stats()["peers"][names.index("Walled")]["relayed_packets"] > 10
    flows(other, peer=1 - names.index("Walled"))
    speaker.process.kill()

    keeper.process.kill()
    server.drop(None)
    again = standing_room(server, *sfu, name="again")
    flows(other, peer=names.index("Walled"))
    assert link == (tmp_path / "invite").read_text() and link.startswith(f"https://{server.address}/#")
    logs = (tmp_path / "caddy.log").read_text() + keeper.said + again.said
    assert '"/call"' in logs and link.partition("#")[2][:16] not in logs


@needs("turnserver")
@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_guests_behind_strict_routers_meet_through_a_headless_host_and_coturn(network, transport):
    server, homes = network.machine(), [network.home(strict=True) for _ in range(2)]
    for (machine, _), (_, other) in zip(homes, homes[::-1], strict=True):
        machine.drop("ip protocol udp" if transport == "tcp" else f"ip saddr {other.address}")
    secret, turn = coturn(server), f"turn:{server.address}?transport={transport}"
    keeper = host(
        server,
        "--headless",
        "--address",
        server.address,
        "--stun",
        f"stun:{server.address}",
        "--turn",
        turn,
        VISAVIS_TURN_SECRET=secret,
    )
    guests = [join(machine, name, *DEMO) for name, (machine, _) in zip("AB", homes, strict=True)]
    both_see(*guests)
    keeper.ask("remove 1", "removed")
    wait_for(lambda: any(guest.process.poll() == 1 and "removed you" in guest.said for guest in guests), "the removal")
    assert "visavis://" not in keeper.said and secret not in keeper.said


@needs("turnserver")
@pytest.mark.parametrize("way", ["host", "relay", "direct"])
def test_guests_learn_each_others_addresses_only_if_the_host_links_them_directly(network, way):
    server, plain, (inside, router) = network.machine(), network.machine(), network.home(strict=way != "direct")
    plain.shell(f"""nft 'table ip watch {{ chain in {{ type filter hook input priority 0;
        ip saddr {router.address} counter; }}; }}'""")
    options = {"host": (), "relay": ("--turn", f"turn:{server.address}"), "direct": ("--direct",)}[way]
    secret = coturn(server)
    host(server, "--headless", "--stun", f"stun:{server.address}", *options, VISAVIS_TURN_SECRET=secret)
    # Each prints the ends of links that it is sent.
    code = (
        "from visavis.runtime.call.media import MeshMedia as M; from visavis.runtime.cli import main; take = M.take\n"
        "M.take = lambda media, signal: (print(signal, flush=True), take(media, signal))\nmain()"
    )
    (network.folder / "curious.py").write_text(code)
    guests = [
        Program(machine, name, "curious", "join", network.folder / "invite", *DEMO, PYTHONPATH=str(network.folder))
        for name, machine in (("plain", plain), ("inside", inside))
    ]
    both_see(*guests)
    told = "".join(guest.said for guest in guests)
    learnt = [f" {machine.address} " in told for machine in (plain, inside, router)]
    learnt += ["packets 0 " not in plain.shell("nft list table ip watch"), "can see your IP address" in told]
    assert "Endpoint(" in told and learnt == [way == "direct"] * 5


@pytest.mark.parametrize(
    "beside",
    [
        "ip link add vm type bridge; ip address add 192.168.0.1/24 dev vm",  # a virtual machine's, under any name
        "ip link add tun0 type bridge; ip link set tun0 up; ip address add 192.168.0.2/24 dev tun0;"
        "ip route replace default via 192.168.0.1",
        "ip link add office type bridge; ip link set office up; ip address add 192.168.0.2/24 dev office;"
        "ip route add 0.0.0.0/1 dev office; ip route add 128.0.0.0/1 dev office",  # a VPN's, under any name
    ],
)
def test_the_invite_names_the_lans_address(network, beside):
    here = network.machine()
    here.shell(f"ip route add default via {network.machine().address}; {beside}")
    code = "from visavis.runtime.net.addresses import lan_address; print(lan_address())"
    assert here.shell(f"'{sys.executable}' -c '{code}'").strip() == here.address


@pytest.mark.parametrize("leases", ["timed", "permanent"])
def test_a_host_behind_a_router_maps_its_ports_and_gives_them_back(network, leases):
    (here, router), (there, _) = network.home(), network.home(strict=True)
    Program(router, "gateway", "callbed.gateway", router.address, leases).hears("Ready")
    first = host(here, *DEMO, "--map-port")
    assert f"visavis://{router.address}:" in first.said
    both_see(first, guest := join(there, "Guest", *DEMO))
    assert router.shell("nft list chain ip home mapped").count("dnat") == 3
    if leases == "timed":
        here.shell(
            "ip address flush dev eth0; ip address add 192.168.1.3/24 dev eth0; ip route add default via 192.168.1.1"
        )
        both_see(first, guest)
    assert first.finish() == 0
    assert "dnat" not in router.shell("nft list chain ip home mapped")


@needs("wirefilter", "vde_switch")
def test_a_call_outlasts_loss_an_outage_a_stall_and_a_crash(network):
    here, there = network.machine(), network.machine(delay_ms=50, jitter_ms=20)
    first, second = host(here, *DEMO), join(there, "Second", *DEMO)
    both_see(first, second)
    third = join(network.machine(), "Third", *DEMO)
    first.sees(2)
    third.process.send_signal(signal.SIGSTOP)
    there.drop("")
    wait_for(lambda: first.ask("who", "listed").count("out of reach") == 2, "the host to miss both", step_s=0.5)
    there.drop("numgen random mod 100 < 10")
    both_see(first, second)
    third.process.send_signal(signal.SIGCONT)
    flows(first, peer=1)
    third.process.kill()
    both_see(first, second)
    assert first.said.count("Second is in the call") == 1 and "has left" not in first.said


@needs("janus")
def test_a_crowd_meets_on_janus_and_comes_back_after_it_restarts(network):
    server, there = network.machine(), network.machine()
    sfu = janus(server)
    keeper = host(server, "--headless", "--sfu", JANUS_URL)
    scripted(network.machine(), "senders", 25, "--speakers", 2).hears("All have joined")
    guest = join(there, "Guest", *DEMO)
    guest.sees(25)
    wait_for(lambda: sum(peer["voice_frames"] > 10 for peer in guest.stats()["peers"]) >= 2, "voices", step_s=0.2)
    assert min(peer["faces"] for peer in guest.stats()["peers"]) < 0.8 * guest.stats()["frames"]
    sfu.kill()
    wait_for(lambda: not server.listens(8188), "Janus to end")
    janus(server)
    flows(guest)
    keeper.ask("remove 26", "removed")
    assert guest.process.wait(60) == 1


@needs("janus")
@pytest.mark.parametrize("sfu", [(), ("--sfu", JANUS_URL)], ids=["mesh", "janus"])
def test_slides_and_faces_go_on_after_changes_of_address_and_a_crash_of_the_host(network, tmp_path, sfu):
    here, there = network.machine(), network.machine()
    if sfu:
        janus(here)
    options = *DEMO, *sfu, "--room", tmp_path / "team.room", "--allow-recording"
    first = host(here, *options)
    guest = join(there, "Guest", *DEMO, "--present", write_pdf(tmp_path / "a.pdf", numbered(3)), "--allow-recording")
    both_see(first, guest)
    there.shell(f"ip address del {there.address}/24 dev eth0; ip address add {there.address}00/24 dev eth0")
    both_see(first, guest)
    for last in ("01", "02"):  # the host moves, the second time after an outage
        here.shell("ip address flush dev eth0")
        wait_for(
            lambda last=last: last == "01" or "out of reach" in first.ask("who", "listed"), "an outage", step_s=0.5
        )
        here.shell(f"ip address add {here.address}{last}/24 dev eth0")
        wait_for(lambda last=last: f"//{here.address}{last}:" in (tmp_path / "invite").read_text(), "the invite")
        both_see(first, guest)
    first.process.kill()
    second = host(here, *options, "--record", recording := tmp_path / "call.rec", name="again")
    second.sees()
    guest.type("page 3")
    wait_for(lambda: re.search(rb"slide:\w+:2\n", recording.read_bytes()), "the third page", step_s=0.2)
    assert "   2  Guest" in second.ask("who", "listed")
    second.ask("leave", "The room stays open")
    assert "   2  Guest" in second.ask("who", "1 listed")
    assert (guest.finish(), second.process.wait(60)) == (0, 0)


@needs("Xvfb", "xdotool")
def test_a_host_removes_a_guest_in_its_window(network):
    here = network.machine()
    display = screen(here)
    first = host(here, "--source", "none", "--size", "1280x656", "--name", "Host", **display)
    second = join(network.machine(), "Guest", *DEMO)
    both_see(first, second)

    def work(line):
        subprocess.run(
            ["nsenter", "-t", str(here.pid), "-n", "xdotool", *line.split()],
            env={**display, "PATH": "/usr/bin:/bin"},
            check=True,
        )

    work("mousemove 640 300 sleep 0.2 key ctrl+p")

    def clicked():
        work("mousemove 1240 188 sleep 0.2 mousedown 1 sleep 0.2 mouseup 1")
        return second.process.poll() is not None

    wait_for(clicked, "the removal")
    assert "removed you" in second.said
    work("key q sleep 0.3 key q")
    assert first.process.wait(60) == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["host", "--headless", "--map-port"], "no router"),
        (["host", "--headless", "--sfu", JANUS_URL], "no Janus WebSocket answers"),
        (["host", "--headless", "--public-url", "http://meet.example"], "must be https"),
        (["host", "--headless", "--link-file", __file__], "other than an invite"),
        (["host", "--headless", "--out", "call.png"], "no avatar"),
        (["host", "--headless", "--invite-file", __file__], "other than an invite"),
        (["host", *DEMO, "--microphone", "none such"], "microphone|sound"),
        (["join", "visavis://127.0.0.1:1/" + "a" * 79], "cut short"),
        (["join", "visavis://127.0.0.1:1/" + "a" * 80, *DEMO, "--no-voice"], "cannot reach the host"),
    ],
)
def test_bad_input_ends_in_two_lines(network, arguments, complaint):
    program = Program(network.machine(), "bad", "visavis.runtime", *arguments)
    assert program.process.wait(60) == 1
    assert any(each in program.said for each in complaint.split("|")) and len(program.said.splitlines()) <= 2


def test_a_host_behind_a_proxy_keeps_its_link_from_its_log_and_takes_no_other_port(network, tmp_path):
    here, (link, notes) = network.machine(), (tmp_path / "link", tmp_path / "notes")
    proxied = "visavis.runtime", "host", "--headless", "--public-url", "https://meet.example"
    (first := Program(here, "first", *proxied, "--source", "none", "--link-file", link)).hears("The room is open")
    assert link.read_text().strip()[-80:] not in first.said
    Program(here, "second", *proxied).hears("port 7460: cannot listen")
    notes.write_text(f"Send Bea {link.read_text()}")
    Program(here, "third", *proxied, "--link-file", notes).hears("it would be overwritten")


@needs("wirefilter", "vde_switch")
def test_looks_go_both_ways_by_udp_on_a_lossy_path_and_go_on_after_a_reconnection(network):
    here, there = network.machine(), network.machine(delay_ms=30)  # with none, TCP mends a loss at once, and is kept
    host(here, "--headless")
    (resident := scripted(here, "resident", 1, "--watch", 1)).hears("All have joined")
    for machine in (here, there):
        machine.drop("meta protocol ip numgen random mod 100 < 10")
        machine.shell(
            "nft 'table ip tally { chain in { type filter hook input priority 0; "
            'iifname "eth0" ip protocol tcp counter; }; }\''
        )
    newcomer = scripted(there, "newcomer", 1, "--watch", 2)
    newcomer.hears("face")
    there.drop("")
    wait_for(lambda: not there.shell("ss -Htn state established"), "the connection to be given up")
    there.drop("meta protocol ip numgen random mod 100 < 2")
    here.drop("meta protocol ip numgen random mod 100 < 2")
    for program in (newcomer, resident):
        program.hears("whole", seconds=180)
    for machine in (here, there):
        assert int(re.search(r"bytes (\d+)", machine.shell("nft list table ip tally"))[1]) < 2_500_000
