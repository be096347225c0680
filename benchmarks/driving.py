"""How truly an avatar follows its driver: correlations with the studio's ground truth.

Each shipped avatar is driven through another camera and light, by its own subject and by others, by default on a
performance that no training saw. The measures are read off the decoded mesh, after the packet.
"""

import argparse
from pathlib import Path

import numpy as np
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.models.face.calibration import openings
from visavis.models.face.decoder import FaceDecoder
from visavis.models.face.solver import FaceSolver
from visavis.scene.face.landmarks import IRISES
from visavis.scene.mesh import split_seams
from visavis.scene.presence import pack, unpack
from visavis.scene.storage.avatar_file import load_avatar
from visavis.scene.storage.files import asset
from visavis.training.common.template import load_template
from visavis.training.demo_assets import DEMO_AVATARS
from visavis.training.studio import CAMERAS, LIGHTS, TAKES, Studio, frames

MEASURES = ("left_lid_m", "right_lid_m", "mouth_m", "gaze_yaw_rad", "gaze_pitch_rad")
DRIVERS = (("lps", "laptop", "lamp"), ("Black_F_1", "laptop", "lamp"), ("MENA_M_1", "portrait", "office"))


def film(data, subject, camera, light, take_name):
    """The tracker's observations of a take, and the truth, (frames, 5)."""
    studio = Studio(data / "studio", subject, styled=subject in DEMO_AVATARS.values())  # as they were enrolled
    take = TAKES[take_name](data / "performances/livelinkface_rom")
    tracker = FaceTracker()
    observations = [tracker.track(frame) for frame in frames(studio, take, CAMERAS[camera], LIGHTS[light], noise=1.5)]
    truth = [[getattr(studio.truth(weights), name) for name in MEASURES] for weights in take.weights]
    studio.release()
    return observations, np.array(truth)


def measure(avatar, observations):
    """The same five measures of the avatar that `observations` drive. Gaze is where the irises point."""
    template = load_template()
    first_copy = np.unique(split_seams(template.faces, template.face_uvs)[1], return_index=True)[1]
    centres = avatar.look.decoder["orbit_centres"][first_copy][template.anchor_vertices[IRISES[:, 0], 0]]
    solver, decoder, rows = FaceSolver(avatar), FaceDecoder(avatar.look), []
    for observation in observations:
        presence = unpack(pack(solver.solve(observation)))
        points = template.at_landmarks(decoder.decode(presence.face, np.array([0, 0, 1])).vertices[first_copy])
        x, y, z = (points[IRISES[:, 0]] - centres).mean(0)
        rows.append([*openings(points).clip(0), np.arctan2(x, z), np.arctan2(y, z)])
    return np.array(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds studio/ and performances/")
    parser.add_argument("--take", choices=TAKES, default="test", help="enrolment has turns of 45 degrees")
    options = parser.parse_args()
    print(f"{'driver':10} {'avatar':7}", *(f"{name:>14}" for name in MEASURES))
    for subject, camera, light in DRIVERS:
        observations, truth = film(options.data, subject, camera, light, options.take)
        for name in DEMO_AVATARS:
            found = measure(load_avatar(asset(f"{name}.avatar")), observations)
            print(
                f"{subject:10} {name:7}",
                *(f"{np.corrcoef(a, b)[0, 1]:14.3f}" for a, b in zip(found.T, truth.T, strict=True)),
            )


if __name__ == "__main__":
    main()
