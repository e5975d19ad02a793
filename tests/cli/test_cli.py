import re
import struct
import wave

import numpy as np
import pytest
from PIL import Image

import cudrv
from cudrv import sim
from cudrv.bindings import nvjitlink
from cudrv.cli import info, main
from cudrv.cli.wav import read_wav
from support import python

RATE = 8000
SIGNAL = np.array([[0.0, 0.5], [-0.5, 0.25], [-1.0, 0.75]])


def frequencies(output):
    return [float(hertz) for hertz in re.findall(r"([\d.]+) Hz +-?[\d.]+ dB", output)]


def chunk(name, body, order="<", size=None):
    return name + struct.pack(f"{order}I", len(body) if size is None else size) + body + b"\0" * (len(body) % 2)


def wav(data, encoding, bits, *, magic=b"RIFF", extensible=False, before=b"", after=b"", size=None):
    order = ">" if magic == b"RIFX" else "<"
    header = struct.pack(
        f"{order}HHIIHH", 0xFFFE if extensible else encoding, 2, RATE, RATE * bits // 4, bits // 4, bits
    )
    if extensible:
        header += struct.pack(f"{order}HHIIHH", 22, bits, 3, encoding, 0, 16) + bytes.fromhex("800000aa00389b71")
    body = b"WAVE" + before + chunk(b"fmt ", header, order) + chunk(b"data", data, order, size) + after
    return chunk(magic, body, order)


def write_tone(path, signal):
    with wave.open(str(path), "wb") as file:
        file.setparams((signal.shape[1], 2, RATE, 0, "NONE", ""))
        file.writeframes((signal * 32767).astype("<i2").tobytes())
    return str(path)


PCM16 = (SIGNAL * 2**15).astype("<i2").tobytes()
PCM24 = b"".join(int(v * 2**23).to_bytes(3, "little", signed=True) for v in SIGNAL.flat)
TAGS = [chunk(b"LIST", b"INFO" + chunk(b"INAM", b"odd")), b"ID3\3\0\0\0\0\1\0" + bytes(128), b"TAG" + bytes(125)]
FORMS = {
    "24-bit from sox through a pipe": wav(PCM24, 1, 24, extensible=True, size=0x7FFFEFFC),
    "streamed and tagged": wav(PCM16, 1, 16, size=0x7FFF0000, after=b"".join(TAGS)),
    "8-bit": wav((SIGNAL * 128 + 128).astype("u1").tobytes(), 1, 8),
    "16-bit": wav(PCM16, 1, 16),
    "24-bit": wav(PCM24, 1, 24),
    "32-bit": wav((SIGNAL * 2**31).astype("<i4").tobytes(), 1, 32),
    "float": wav(SIGNAL.astype("<f4").tobytes(), 3, 32),
    "extensible double": wav(SIGNAL.astype("<f8").tobytes(), 3, 64, extensible=True),
    "big-endian": wav((SIGNAL * 2**15).astype(">i2").tobytes(), 1, 16, magic=b"RIFX", extensible=True),
    "tagged": wav(PCM16, 1, 16, before=chunk(b"LIST", b"odd"), after=chunk(b"id3 ", b"tags")),
    "streamed": wav(PCM16, 1, 16, size=0xFFFFFFFF),
    "unfinished header": wav(PCM16, 1, 16, size=0),
    "rf64": wav(
        PCM16,
        1,
        16,
        magic=b"RF64",
        size=0xFFFFFFFF,
        before=chunk(b"ds64", struct.pack("<3QI", 0, 12, 3, 0)),
        after=bytes(8),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_wav_forms_give_the_same_samples(tmp_path, form):
    (tmp_path / "a.wav").write_bytes(FORMS[form])
    samples, rate = read_wav(tmp_path / "a.wav")
    assert (samples.tolist(), rate) == (SIGNAL.tolist(), RATE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "not a WAV file"),
        (
            wav(PCM16, 1, 16)[:32] + b"\6\0" + wav(PCM16, 1, 16)[34:],
            "header is damaged: 2 channels of 16 bits, 6 bytes",
        ),
        (b"ID3 an mp3", "not a WAV file"),
        (wav(PCM16, 1, 16)[:30], "cut short"),
        (wav(PCM16, 1, 16)[:-3], "9 of its 12 bytes"),
        (wav(b"", 1, 16), "no samples"),
        *[(wav(b"", 1, 16, after=tag), "no samples") for tag in [*TAGS, chunk(b"bext", b"odd") + TAGS[0]]],
        (wav(b"", 1, 16, after=TAGS[0], size=0xFFFFFFFF), "no samples"),
        (wav(PCM16, 7, 8), "encoding U-Law"),
        (wav(PCM16, 0x1234, 16), "fmt"),
        (FORMS["rf64"][:-11], "9 of its 12 bytes"),
        (FORMS["big-endian"][:-3], "9 of its 12 bytes"),
        (b".snd" + struct.pack(">5I", 24, 12, 3, RATE, 2) + PCM16, "not a WAV file: it is AU"),
        (wav(np.full(2, np.nan, "<f4").tobytes(), 3, 32), "not numbers"),
    ],
)
def test_bad_file_is_named_with_its_cause(tmp_path, capsys, content, message):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    assert main(["demo", str(tmp_path / "bad.wav")]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert "bad.wav" in error


def test_demo_runs_anywhere_and_finds_its_tones():
    output = python("-m", "cudrv", "demo", gpu=False).stdout
    assert frequencies(output) == pytest.approx([440, 1250, 6000], abs=0.5)
    assert ("simulated" in output.splitlines()[0]) == sim.installed()


def test_demo_saves_a_spectrogram(tmp_path, capsys):
    tone = 0.5 * np.sin(2 * np.pi * np.arange(4096) / 8) * (np.arange(4096) >= 2048)
    wav, picture = write_tone(tmp_path / "a.wav", tone[:, None]), tmp_path / "a.png"
    assert main(["demo", wav, "--picture", str(picture)]) == 0
    pixels = np.asarray(Image.open(picture))
    assert (len(pixels), pixels[::-1, -1].argmax(), pixels[:, 0].max()) == (513, 1024 // 8, 0)
    assert main(["demo", wav, "--picture", wav]) == 2
    assert "must end in .png" in capsys.readouterr().err


def test_demo_hears_channels_that_would_cancel_in_a_mix(tmp_path, capsys):
    tone = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(8192) / RATE)
    assert main(["demo", write_tone(tmp_path / "a.wav", np.stack([tone, -tone], axis=1))]) == 0
    assert re.findall(r"\S+ Hz +\S+ dB", capsys.readouterr().out) == ["1000.0 Hz    -6.0 dB"]


def test_demo_hears_the_samples_after_the_last_whole_frame(tmp_path, capsys):
    tone = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(2000) / RATE)
    assert main(["demo", write_tone(tmp_path / "a.wav", np.concatenate([np.zeros(4096), tone])[:, None])]) == 0
    assert frequencies(capsys.readouterr().out)[:1] == [1000]


def test_demo_takes_a_short_silence(tmp_path, capsys):
    assert main(["demo", write_tone(tmp_path / "a.wav", np.zeros((10, 1)))]) == 0
    assert "strongest frequencies: none" in capsys.readouterr().out


def test_demo_fails_when_the_gpu_disagrees(monkeypatch, capsys):
    rfft = cudrv.fft.rfft
    monkeypatch.setattr(cudrv.fft, "rfft", lambda frames: rfft(frames[:, ::-1]))
    assert main(["demo"]) == 1
    assert "NOT within" in capsys.readouterr().out


def test_info_shows_devices_and_libraries():
    output = python("-m", "cudrv", "info").stdout
    assert f"device 0       {cudrv.Device(0).name}, compute capability" in output
    for label in ("driver +CUDA", "NVRTC", "nvJitLink", "cuFFT"):
        assert re.search(rf"^{label} +\d+\.[\d.]+  /", output, re.MULTILINE)


def test_info_says_that_the_linker_is_too_old(monkeypatch, capsys):
    monkeypatch.setattr(nvjitlink, "version", lambda: (12, 0))
    info.run()
    assert re.search(
        r"^nvJitLink +12\.0  /.*\n {15}nvJitLink 12\.0 cannot link .* pip install", capsys.readouterr().out, re.M
    )


def test_info_says_what_is_missing():
    output = python("-m", "cudrv", "info", gpu=False, env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert re.search(r"^devices +missing\. ", output, re.MULTILINE)
    assert "libnvrtc" in output
