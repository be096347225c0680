"""The cases. In a command, {2} is twice the scale, and @NAME is an input at the scale."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    usual: str  # what is ten times as large in the second run; with none there is one run
    command: str  # `visavis` and these arguments; or, after a colon, a function of programs.py and its arguments
    api: str = ""  # the public names that it exercises
    peer: tuple[str, str] | None = None  # its name and its command
    beside: str = ""  # a host, which runs meanwhile


_DRAWN = "--headless --size 512x512"
_CALLER = "--source demo --headless --no-voice"
_OMNIGLOT = "--data DATA/ink/omniglot"
_TRAINED_ON = {
    "prediction": "DATA/motion/bvh",
    "completion": "DATA/motion/bvh",
    "continuation": "DATA/motion/cmu",
    "handwriting": "DATA/ink/handwriting",
    "cose": "DATA/ink/samples",
    "sketch": "DATA/ink/samples",
    "headset": "DATA/studio",
}

CASES = [
    Case("--help", "", "--help", peer=("Python alone", ":nothing")),
    Case("a refusal", "", ":refusal", "VisavisError"),
    Case("doctor", "", "doctor"),
    Case("demo, first frame", "", f"demo {_DRAWN} --seconds 0.01 --out out.png"),
    Case("drive, first frame", "", f"drive --source @talk.mp4 {_DRAWN} --seconds 0.01 --out out.png"),
    Case("demo", "1 s", f"demo {_DRAWN} --seconds {{1}} --out out.mp4"),
    Case("demo --headset", "1 s", "demo --headset --headless --seconds {1}", "Headset"),
    Case("drive, to a video", "2 s of video", f"drive --source @talk.mp4 {_DRAWN} --out out.mp4", "run Options"),
    Case(
        "drive, to a recording",
        "2 s of video",
        "drive --source @talk.mp4 --no-body --headless --record out.rec",
        peer=("`mediapipe`, tracking alone", ":mediapipe_tracks @talk.mp4 face"),
    ),
    Case(
        "drive with hands, to a recording",
        "1 s of video",
        "drive --source @signing.mp4 --headless --record out.rec",
        peer=("`mediapipe`'s three trackers", ":mediapipe_tracks @signing.mp4 body"),
    ),
    Case("drive, from a phone's take", "10 s", "drive --source @take.csv --headless --record out.rec"),
    Case("drive, sending VMC", "0.5 s", "drive --source demo --headless --seconds {0.5} --send vmc"),
    Case("host", "0.5 s", f"host {_CALLER} --address 127.0.0.1 --seconds {{0.5}}"),
    Case(
        "join",
        "0.5 s",
        f"join invite {_CALLER} --seconds {{0.5}}",
        beside=f"host {_CALLER} --address 127.0.0.1 --invite-file invite",
    ),
    Case("view a recording", "10 s, not drawn", "view @talk.rec --headless"),
    Case("view motion", "1 s", f"view @walk.bvh {_DRAWN} --seconds {{1}} --out out.mp4"),
    Case("view ink", "300 strokes", f"view @page.ink {_DRAWN} --out out.png"),
    Case("export an avatar to .glb", "", "export lee -o out.glb", "export"),
    Case("export an avatar to .vrm", "", "export lee -o out.vrm"),
    *(
        Case(f"export a recording to {kind}", "10 s", f"export @talk.rec -o out{kind}")
        for kind in (".glb", ".bvh", ".csv")
    ),
    *(
        Case(f"export ink to {kind}", "300 strokes", f"export @page.ink -o out{kind}")
        for kind in (".svg", ".png", ".glb")
    ),
    Case("motion predict", "12 s at 120 Hz", "motion predict @walk.bvh -o out.bvh"),
    Case("motion complete", "12 s at 120 Hz", "motion complete @walk.bvh -o out.bvh"),
    Case("motion continue", "12 s, by 5 s", "motion continue @walk.bvh --seconds {5} -o out.bvh"),
    Case("ink write", "135 characters", "ink write @text -o out.svg"),
    Case("ink read", "135 characters", "ink read @writing.ink"),
    Case("ink edit", "135 characters", "ink edit @writing.ink --replace fox cat -o out.ink"),
    Case("ink beautify", "135 characters", "ink beautify @writing.ink -o out.ink"),
    Case("ink complete", "3 strokes more", "ink complete @page.ink --strokes {3} -o out.ink"),
    Case("ink tidy", "300 strokes", "ink tidy @page.ink -o out.ink"),
    Case("ink trace", "300 strokes", "ink trace @page.png -o out.ink"),
    Case("ink sample", "40 glyphs", "ink sample --count {40} -o out.png"),
    Case(
        "ink interpolate",
        "10 steps",
        f"ink interpolate Greek/character01 Greek/character03 {_OMNIGLOT} --steps {{10}} -o out.png",
    ),
    Case("ink similar", "among 60 glyphs", f"ink similar Greek/character03 @glyphs.inkml {_OMNIGLOT}"),
    Case("ink map", "60 glyphs", "ink map @glyphs.inkml -o out.png"),
    Case("ink redraw", "with 60 glyphs", f"ink redraw Greek/character03 --with @glyphs.inkml {_OMNIGLOT} -o out.png"),
    Case("`open_avatar`", "1 avatar", ":open_avatars {1}", "open_avatar shipped_avatars"),
    Case(
        "`open_avatar`, a VRM",
        "",
        ":open_rig DATA/avatars/godette/Godette_vrm_v4.vrm",
        peer=("`pygltflib`, its JSON alone", ":pygltflib_load DATA/avatars/godette/Godette_vrm_v4.vrm"),
    ),
    Case("`Drive.moments`", "10 s of the demo", ":moments {10}", "Drive Moment"),
    Case("`Stage.picture`", "10 at 512x512", ":pictures {10}", "Stage View"),
    Case("`Playback.at`", "100 seeks in 10 s", ":seeks @talk.rec {100}", "Playback"),
    Case("`Call.room`", "joining; 100 rooms", ":rooms {100}", "Host Hosting Reception Invite Call Manner"),
    Case("`BodySolver.step`", "100 frames", ":solve {100}", "BodySolver BodyTargets HandTarget"),
    Case(
        "`load_motion`",
        "12 s at 120 Hz",
        ":read_motion @walk.bvh",
        "load_motion",
        ("`np.loadtxt`, numbers alone", ":loadtxt @walk.bvh"),
    ),
    Case("`save_motion`", "12 s at 120 Hz", ":write_motion @walk.bvh", "save_motion"),
    Case("`load_ink`, .ink", "300 strokes", ":read_ink @page.ink", "load_ink"),
    Case("`load_ink`, .inkml", "300 strokes", ":read_ink @page.inkml"),
    Case(
        "`load_ink`, .svg", "300 strokes", ":read_ink @page.svg", peer=("`svgelements`", ":svgelements_parse @page.svg")
    ),
    Case("`save_ink`, .ink", "300 strokes", ":write_ink @page.ink .ink", "save_ink"),
    Case("`save_ink`, .inkml", "300 strokes", ":write_ink @page.ink .inkml"),
    Case("`Plane`, there and back", "300 strokes", ":plane @page.ink", "Plane Ink Stroke"),
    Case("`Pen.point`", "300 strokes", ":pen @page.ink", "Pen Page Pointer"),
    *(
        Case(f"train {model}, for 1 s", "", f"train {model} --data {data} --minutes 0.0167 -o out --force", "train")
        for model, data in _TRAINED_ON.items()
    ),
    Case("look", "", "look lee --warmth 0.5 -o warm.avatar", "set_look"),
    Case("headset adapt", "", "headset adapt lee", "adapt_to_headset"),
    Case("enroll a photo", "", "enroll DATA/portraits/london_006_neutral.jpg -o out.avatar --force"),
    Case("enroll", "20 s of video", "enroll @enrolment.mp4 -o out.avatar --force", "enroll"),
]
