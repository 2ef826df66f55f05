"""Write a `SyntheticSignal` in vendor formats, with only the fields that MNE requires."""

import struct
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np


def pack_at_offsets(size, parts):
    """Return ``size`` zero bytes, with each value of ``parts`` written at its key's offset."""
    content = bytearray(size)
    for offset, part in parts.items():
        content[offset : offset + len(part)] = part
    return bytes(content)


def write_neuroscan(signal, path, bits=16, has_valid_sample_count=True, block=1):
    """Write a Neuroscan CNT file, with ``block`` contiguous samples per channel."""
    (n_channels, n_samples), sample_bytes = signal.microvolts.shape, bits // 8
    start = 900 + 75 * n_channels
    fields = {
        225: b"01/02/20\0\0" + b"10:00:00",
        370: struct.pack("<H", n_channels),
        376: struct.pack("<H", signal.sfreq),
        864: struct.pack("<i", n_samples if has_valid_sample_count else 77),
        886: struct.pack(
            "<ifi",
            start + n_channels * n_samples * sample_bytes,
            0,
            block * sample_bytes * (block > 1),
        ),
    }
    for index, name in enumerate(signal.channels):
        offset = 900 + 75 * index
        fields |= {offset: name.encode(), offset + 19: struct.pack("<ff", index, index**2)}
        fields |= {offset + 59: struct.pack("<f", 2.048), offset + 71: struct.pack("<f", 1)}
    blocks = (
        np.round(signal.microvolts * 100).astype(f"<i{sample_bytes}").reshape(n_channels, -1, block)
    )
    events = b"".join(
        struct.pack("<HBBl", marker, 0, 0, start + (sample + 1) * n_channels * sample_bytes)
        for sample, marker in zip(signal.event_samples, signal.markers, strict=True)
    )
    table = struct.pack("<Bll", 1, len(events), 0) + events
    path.write_bytes(pack_at_offsets(start, fields) + blocks.swapaxes(0, 1).tobytes() + table)


def write_nihon_kohden(signal, path, blocks=1):
    version, n_channels = b"EEG-1100A V01.00", len(signal.channels)
    rows = np.vstack([np.round(signal.microvolts * 10.24) + 2**15, signal.make_trigger_channel()])
    header = {0x1A: struct.pack("<HI", signal.sfreq, 10 * signal.seconds // blocks)}
    header |= {
        0x26: bytes([n_channels]),
        **{0x27 + 10 * index: bytes([index]) for index in range(n_channels)},
    }
    parts = [
        pack_at_offsets(0x27 + 10 * n_channels, header) + part.T.astype("<u2").tobytes()
        for part in np.split(rows, blocks, axis=1)
    ]
    fields = {0: version, 0x81: version, 0x91: struct.pack("<BI", 1, 0x400), 0x17FE: b"\x01"}
    fields[0x411] = bytes([blocks])
    for index, part in enumerate(parts):
        fields[0x412 + 20 * index] = struct.pack("<I", 0x1800 + index * len(part))
    path.write_bytes(pack_at_offsets(0x1800, fields) + b"".join(parts))
    path.with_suffix(".PNT").write_bytes(
        pack_at_offsets(0x50, {0: version, 0x40: b"20200102100000"})
    )
    names = "".join(f"{index:04d}={name}\n" for index, name in enumerate(signal.channels))
    path.with_suffix(".21E").write_text(f"[ELECTRODE]\n{names}")

    seconds, fractions = np.divmod(signal.event_samples / signal.sfreq, 1)
    pairs = zip(signal.markers, seconds, strict=True)
    second_entries = [f"{marker:\0<20}0000{second:02.0f}" for marker, second in pairs]
    microsecond_entries = [f"{'':\0<24}{fraction * 1e6:06.0f}" for fraction in fractions]
    fields = {0: version, 0x91: struct.pack("<BI", 1, 0x400), 0x24A: struct.pack("<I", 0x1400)}
    for offset, lines in {0x400: second_entries, 0x1400: microsecond_entries}.items():
        fields |= {offset + 1: version, offset + 0x12: bytes([len(lines)])}
        fields[offset + 0x14] = "".join(line.ljust(45, "\0") for line in lines).encode()
    path.with_suffix(".LOG").write_bytes(pack_at_offsets(0x2400, fields))


def write_curry(signal, path):
    def format_section(name, lines):
        body = "".join(f"{line}\n" for line in lines)
        return f"\n{name} START\n{name} END\n{name} START_LIST\n{body}{name} END_LIST\n"

    n_channels, n_samples = signal.microvolts.shape
    signal.microvolts.T.astype("<f4").tofile(path)
    settings = {
        "FileVersion": 804,
        "NumSamples": n_samples,
        "NumChannels": n_channels,
        "NumTrials": 1,
    }
    settings |= {"SampleFreqHz": signal.sfreq, "SampleTimeUsec": 1e6 / signal.sfreq}
    dates = ("Year", "Month", "Day", "Hour", "Min", "Sec", "Millisec")
    settings |= {f"Start{unit}": 1 for unit in dates} | {"StartYear": 2020}
    settings |= {"DataByteOrder": "INTEL", "AmplifierInfo": "none"}
    Path(f"{path}.dpa").write_text(
        "".join(f"{name} = {value}\n" for name, value in settings.items())
        + f"DEVICE_PARAMETERS START\nDataUnit = uV\nNumChanThisGroup = {n_channels}\n"
        + "DEVICE_PARAMETERS END\n"
        + format_section("LABELS", signal.channels)
        + format_section("SENSORS", [f"{index}0 {index**2} 80" for index in range(n_channels)])
        + format_section("IMPEDANCE_VALUES", ["5 " * n_channels])
        + format_section("EPOCH_INFORMATION", [])
    )
    pairs = zip(signal.event_samples, signal.markers, strict=True)
    events = [f"{sample} 0 {marker} 0 {sample} {sample} 0 0 0 0 0" for sample, marker in pairs]
    Path(f"{path}.ceo").write_text(
        format_section("NUMBER_LIST", events) + format_section("REMARK_LIST", [""] * len(events))
    )


def write_mff(signal, path):
    """Write an EGI MFF directory. ``signal`` must have 32 electrodes and their reference."""
    from mffpy.bin_writer import BinWriter
    from mffpy.writer import Writer

    start, samples = datetime(2020, 1, 2, 10, tzinfo=UTC), BinWriter(signal.sfreq)
    for second in np.split(signal.microvolts.astype("f4"), signal.seconds, axis=1):
        samples.add_block(second)
    events = [
        {"beginTime": start + timedelta(seconds=onset), "duration": 1, "code": f"DIN{marker}"}
        for onset, marker in zip(signal.event_samples / signal.sfreq, signal.markers, strict=True)
    ]
    writer = Writer(str(path))
    writer.addxml("fileInfo", recordTime=start)
    writer.add_coordinates_and_sensor_layout("HydroCel GSN 32 1.0")
    writer.addbin(samples)
    writer.addxml("eventTrack", "Events_DIN.xml", name="DIN", trackType="EVNT", events=events)
    writer.write()


def write_ahdr(signal, path):
    """Write a BrainVision .ahdr file, whose data has one more channel than its header lists."""
    header = Path(signal.write(str(path.with_suffix(".vhdr"))))
    rows = np.fromfile(path.with_suffix(".eeg"), "<f4").reshape(-1, len(signal.channels))
    np.pad(rows, [(0, 0), (0, 1)]).tofile(path.with_suffix(".eeg"))
    path.write_bytes(header.read_bytes().replace(b".vmrk", b".amrk"))
    header.unlink()
    path.with_suffix(".vmrk").rename(path.with_suffix(".amrk"))


def write_kit(signal, path, epoch=None):
    """Write KIT gradiometers at 1 fT per µV. ``epoch`` is (pretrigger samples, total samples)."""
    n_channels, n_samples = signal.microvolts.shape
    rows = np.vstack([np.round(signal.microvolts * 100), np.zeros((1, n_samples))])
    timing = struct.pack("<idii", 1, signal.sfreq, 0, n_samples)
    if epoch:
        rows = np.hstack(
            [rows[:, sample - epoch[0] :][:, : epoch[1]] for sample in signal.event_samples]
        )
        timing = struct.pack(
            "<idiiii", 3, signal.sfreq, epoch[1], epoch[0], 1, len(signal.event_samples)
        )
    system = struct.pack("<iii256xi", 2, 4, 34, n_channels + 1)
    channels = [struct.pack("<i5d", 2, index / 50, 0, 0.1, 30, 30) for index in range(n_channels)]
    sections = {
        1: system.ljust(528 + 188, b"\0") + struct.pack("<diii", 2.0**16, 0, 16, 16),
        4: b"".join(part.ljust(256, b"\0") for part in [*channels, struct.pack("<i", -1)]),
        5: struct.pack("<dd", 0, 1e-17) * (n_channels + 1),
        7: bytes(4),
        8: timing,
        9: rows.T.astype("<i2").tobytes(),
    }
    directory = {16 * index: struct.pack("<Iiii", 4096 * index, 256, 1, 1) for index in sections}
    directory[0] = struct.pack("<Iiii", 0, 16, 30, 30)
    path.write_bytes(
        pack_at_offsets(
            4096 * 9, directory | {4096 * index: part for index, part in sections.items()}
        )
    )
