"""The `mediapipe` package's own trackers in video mode, on the same network files as ours.

That package reports usage to Google, so whatever uses this runs with no network: unshare -rn python ...
"""

import io
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from visavis.capture.tracking import model_files
from visavis.capture.tracking.network import packed


def require_no_network(usage):
    if sys.platform == "linux" and Path("/proc/net/route").read_text().count("\n") > 1:
        sys.exit(usage)


def open_peers(body):
    """The face tracker, and with `body` those of the pose and both hands."""
    from mediapipe import tasks

    def peer(kind, bundle, **more):
        base, mode = tasks.BaseOptions(model_asset_buffer=bundle), tasks.vision.RunningMode.VIDEO
        options = getattr(tasks.vision, f"{kind}LandmarkerOptions")(base, running_mode=mode, **more)
        return getattr(tasks.vision, f"{kind}Landmarker").create_from_options(options)

    peers = [peer("Face", _read(model_files.FACE_LANDMARKER))]
    if body:
        pose = _bundle("pose", _read(model_files.PERSON_DETECTOR), _described(model_files.POSE_LANDMARKER))
        hand = _bundle("hand", _described(model_files.PALM_DETECTOR), _read(model_files.HAND_LANDMARKER))
        peers += [peer("Pose", pose), peer("Hand", hand, num_hands=2)]
    return peers


def picture_of(frame):
    """The arguments of a peer's `detect_for_video`."""
    import mediapipe

    return mediapipe.Image(mediapipe.ImageFormat.SRGB, np.ascontiguousarray(frame.image)), round(1000 * frame.time_s)


def _read(file):
    return model_files.model_path(file).read_bytes()


def _described(file):
    """The package wants to be told, in the file, that the network takes colours from 0 to 1."""
    from mediapipe.tasks.metadata import metadata_schema_py_generated as described

    def filled(kind, **fields):
        vars(value := kind()).update(fields)
        return value

    model = schema.ModelT.InitFromPackedBuf(_read(file), 0)
    scaling = filled(
        described.ProcessUnitT,
        optionsType=described.ProcessUnitOptions.NormalizationOptions,
        options=filled(described.NormalizationOptionsT, mean=[0.0], std=[255.0]),
    )
    tensors = filled(
        described.SubGraphMetadataT,
        inputTensorMetadata=[filled(described.TensorMetadataT, processUnits=[scaling])],
        outputTensorMetadata=[described.TensorMetadataT() for _ in model.subgraphs[0].outputs],
    )
    metadata = packed(filled(described.ModelMetadataT, subgraphMetadata=[tensors]), b"M001")
    model.metadata.append(filled(schema.MetadataT, name="TFLITE_METADATA", buffer=len(model.buffers)))
    model.buffers.append(filled(schema.BufferT, data=np.frombuffer(metadata, np.uint8)))
    return packed(model)


def _bundle(kind, detector, landmarker):
    with ZipFile(archive := io.BytesIO(), "w") as bundle:
        bundle.writestr(f"{kind}_detector.tflite", detector)
        bundle.writestr(f"{kind}_landmarks_detector.tflite", landmarker)
    return archive.getvalue()
