"""Image classification and speech to text.

Files come as base64 and are decoded here. A pipeline that is handed a string opens it as a path or fetches it as a URL.
"""

import base64
import io
import math
from collections.abc import Collection
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import numpy as np
import PIL.Image
import PIL.ImageOps
import soundfile
import soxr
import transformers

from ...calls import TensorSpec
from ...errors import Refused
from ...messages import HuggingFaceModel
from .classification import Activation, TopK
from .task import PipelineTask, is_16_bit

MAX_PIXELS = 50_000_000
MAX_ASPECT_RATIO = 100  # processors scale the short side up, so a thin strip would become huge
MAX_AUDIO_SECONDS = 1800
MAX_AUDIO_SAMPLES = 200_000_000
_IMAGE_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"]  # not EPS and others that start outside programs
_WINDOW_SECONDS = 30
_BLOCK_SAMPLES = 1 << 20
_UNKNOWN_FRAMES = 2**63 - 1  # libsndfile's
_TIFF_TILE_TAGS = (322, 323)  # width and height


class ImageClassification(PipelineTask):
    batch = 32
    use = "image classification"
    pipeline_name = "image-classification"
    auto_class = "AutoModelForImageClassification"
    processors: ClassVar = {"image_processor": "AutoImageProcessor"}
    parameter_types: ClassVar = {"top_k": TopK, "function_to_apply": Activation}

    def sample(self) -> Any:
        file = io.BytesIO()
        PIL.Image.new("RGB", (8, 8)).save(file, "PNG")
        return base64.b64encode(file.getvalue()).decode()

    def length(self, instance: Any, parameters: dict[str, Any]) -> int:
        image = _open_image(instance)
        width, height = image.size
        if width * height > MAX_PIXELS or max(width, height) > MAX_ASPECT_RATIO * min(width, height):
            limits = f"{MAX_PIXELS:,} pixels, and one side {MAX_ASPECT_RATIO} times the other"
            raise Refused(f"is {width} by {height}; the limits are {limits}.", 413, "too_large")
        # However small a TIFF is, its decoder takes room for a whole tile.
        if image.format == "TIFF" and math.prod(int(image.tag_v2.get(tag, 0)) for tag in _TIFF_TILE_TAGS) > MAX_PIXELS:
            raise Refused(f"has tiles of more than {MAX_PIXELS:,} pixels. Save it as PNG.", 413, "too_large")
        return 1  # every image is scaled to the model's size

    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> list[Any]:
        images = (_read_image(instance) for instance in instances)  # only one at a time is held at full size
        return list(self.part(images, batch_size=len(instances), **parameters))


class SpeechToText(PipelineTask):
    batch = 8
    use = "transcription"
    pipeline_name = "automatic-speech-recognition"
    processors: ClassVar = {"tokenizer": "AutoTokenizer", "feature_extractor": "AutoFeatureExtractor"}
    parameter_types: ClassVar = {
        "language": str,
        "task": Literal["transcribe", "translate"],
        "return_timestamps": bool | Literal["word", "char"],
        "num_beams": Annotated[int, msgspec.Meta(ge=1, le=16)],
        "max_new_tokens": Annotated[int, msgspec.Meta(ge=1, le=4096)],
    }

    def __init__(self, source: HuggingFaceModel) -> None:
        super().__init__(source)
        self._rate = self.part.feature_extractor.sampling_rate
        self._is_whisper = self.network.config.model_type == "whisper"
        # Whisper pads every clip to 30 s anyway; padding changes other models' answers.
        if not self._is_whisper or is_16_bit(self.network):
            self.batch = 1

    def choose_auto_class(self, source: HuggingFaceModel) -> str:
        config, _ = transformers.PreTrainedConfig.get_config_dict(source.folder)
        is_ctc = any(name.endswith("ForCTC") for name in config.get("architectures") or [])
        return "AutoModelForCTC" if is_ctc else "AutoModelForSpeechSeq2Seq"

    def check(self, parameters: dict[str, Any]) -> None:
        super().check(parameters)
        if parameters.get("return_timestamps") is False:  # CTC models refuse to be told so
            del parameters["return_timestamps"]
        if not self.network.can_generate() and parameters.keys() - {"return_timestamps"}:
            raise Refused("This model takes only the parameter return_timestamps.")
        if not self.network.can_generate() and parameters.get("return_timestamps") is True:
            parameters["return_timestamps"] = "word"

    def parameter_names(self) -> Collection[str]:
        is_multilingual = getattr(getattr(self.network, "generation_config", None), "is_multilingual", False)
        return self.parameter_types if is_multilingual else ["return_timestamps"]

    def outputs(self) -> list[TensorSpec]:
        return [TensorSpec("text", "BYTES", [-1])]

    def seconds_of(self, instance: Any) -> float:
        with _open_audio(instance) as audio:
            return float(audio.frames / audio.samplerate)

    def sample(self) -> Any:
        file = io.BytesIO()
        soundfile.write(file, np.zeros(1600), 16_000, format="FLAC")
        return base64.b64encode(file.getvalue()).decode()

    def warm_up(self) -> None:
        """Even silence costs Whisper a whole window, which is more than the first call would save."""

    def length(self, instance: Any, parameters: dict[str, Any]) -> int:
        with _open_audio(instance) as audio:
            if audio.frames == _UNKNOWN_FRAMES:
                raise Refused("does not say how long it is, as when it was written to a pipe. Encode it to a file.")
            seconds, samples = audio.frames / audio.samplerate, audio.frames * audio.channels
        if seconds > MAX_AUDIO_SECONDS:
            limit = f"the limit is {MAX_AUDIO_SECONDS:,} s"
            raise Refused(f"lasts {math.ceil(seconds):,} s; {limit}. Send it in parts.", 413, "too_large")
        if samples > MAX_AUDIO_SAMPLES:
            limit = f"the limit is {MAX_AUDIO_SAMPLES:,}"
            raise Refused(f"has {samples:,} samples; {limit}. Send it in mono, or at a lower rate.", 413, "too_large")
        if seconds < 0.05:
            raise Refused("is shorter than 0.05 s.")
        return int(max(seconds, _WINDOW_SECONDS) if self._is_whisper else seconds + 1)

    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> list[Any]:
        clips = [read_audio(instance, self._rate) for instance in instances]
        if any(map(self._is_long, clips)) or parameters.get("return_timestamps"):
            return [self._transcribe_alone(clip, parameters) for clip in clips]
        return super().predict(clips, parameters)

    def _transcribe_alone(self, clip: Any, parameters: dict[str, Any]) -> Any:
        if not self._is_long(clip):
            return self.part(clip, **parameters)
        if not self._is_whisper:
            return self.part(clip, chunk_length_s=_WINDOW_SECONDS, **parameters)
        # Whisper finds where each next window starts from timestamps.
        wanted = parameters.get("return_timestamps")
        result = self.part(clip, **parameters | {"return_timestamps": wanted or True})
        return result if wanted else {"text": result["text"]}

    def _is_long(self, clip: Any) -> bool:
        return bool(len(clip) > _WINDOW_SECONDS * self._rate)


def read_audio(instance: Any, rate: int) -> Any:
    """In mono. It is read in blocks, since a few kilobytes may stand for a gigabyte at the file's own rate."""
    with _open_audio(instance) as audio:
        resampler = soxr.ResampleStream(audio.samplerate, rate, 1) if audio.samplerate != rate else None
        blocks, is_last = [], False
        while not is_last:
            try:
                samples = audio.read(_BLOCK_SAMPLES // audio.channels, dtype="float32", always_2d=True).mean(axis=1)
            except soundfile.LibsndfileError as error:
                raise Refused(f"An audio file is damaged: {error.error_string}") from None
            if not np.isfinite(samples).all():
                raise Refused("An audio file holds samples that are not numbers.")
            is_last = len(samples) == 0
            blocks.append(resampler.resample_chunk(samples, last=is_last) if resampler else samples)
    return np.concatenate(blocks)


def _file(instance: Any) -> io.BytesIO:
    if isinstance(instance, dict) and instance.keys() == {"b64"}:
        instance = instance["b64"]
    if isinstance(instance, str):
        text = instance.partition(",")[2] if instance.startswith("data:") else instance
        text = "".join(text.split())  # the base64 command wraps its lines
        try:
            return io.BytesIO(base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True))
        except ValueError:
            pass
    raise Refused('must be a file in base64: a string, a data: URL or {"b64": "..."}. Paths and links are not read.')


def _open_image(instance: Any) -> Any:
    try:
        return PIL.Image.open(_file(instance), formats=_IMAGE_FORMATS)
    except PIL.Image.DecompressionBombError:
        raise Refused(f"has more than {MAX_PIXELS:,} pixels.", 413, "too_large") from None
    except PIL.UnidentifiedImageError:
        raise Refused(f"is not an image in one of these formats: {', '.join(_IMAGE_FORMATS)}.") from None
    except (OSError, ValueError) as error:
        raise Refused(f"is an image that can't be read: {error}.") from None


def _read_image(instance: Any) -> Any:
    try:
        return PIL.ImageOps.exif_transpose(_open_image(instance)).convert("RGB")
    except (OSError, SyntaxError, ValueError) as error:
        raise Refused(f"An image is damaged: {error}.") from None


def _open_audio(instance: Any) -> Any:
    try:
        return soundfile.SoundFile(_file(instance))
    except soundfile.LibsndfileError:
        raise Refused("is not a WAV, FLAC, Ogg or MP3 file.") from None
