"""A synthetic signal with events, and a writer for each file format."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pybv
from scipy.io import savemat

mne.set_log_level("error")

XDF_START_SECONDS = 5e4  # on the LSL clock


def make_matlab_struct_array(rows):
    """Convert dicts to a MATLAB struct array. Missing fields are empty."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    records = [tuple(row.get(name, np.zeros(0)) for name in names) for row in rows]
    return np.array(records, [(name, "O") for name in names])


@dataclass
class SyntheticSignal:
    sfreq: int = 128
    seconds: int = 30
    channels: tuple = ("C3", "C4", "Cz", "T6")
    codes: tuple = (1, 2)
    seed: int = 0
    microvolts: np.ndarray = field(init=False)

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        self.microvolts = rng.normal(0, 10, (len(self.channels), self.sfreq * self.seconds))
        self.event_samples = (
            np.arange(1, self.seconds - 2) * self.sfreq + np.arange(self.seconds - 3) % 7
        )
        self.markers = rng.permutation(np.resize(self.codes, len(self.event_samples)))

    @property
    def labels(self):
        return list(self.markers.astype(str))

    def extract_trials(self, length):
        return np.stack(
            [self.microvolts[:, start : start + length] for start in self.event_samples]
        )

    def make_trigger_channel(self, pulse_samples=1):
        values = np.zeros(self.microvolts.shape[1], dtype=int)
        for offset in range(pulse_samples):
            values[self.event_samples + offset] = self.markers
        return values

    def to_raw(self, first_samp=0, trigger=None, annotated=True):
        names, data = list(self.channels), self.microvolts * 1e-6
        types = ["eeg"] * len(names)
        if trigger is not None:
            names, types, data = [*names, "STI 014"], [*types, "stim"], np.vstack([data, trigger])
        raw = mne.io.RawArray(data, mne.create_info(names, self.sfreq, types), first_samp)
        if annotated and trigger is None:
            raw.set_annotations(mne.Annotations(self.event_samples / self.sfreq, 0, self.labels))
        return raw

    def to_epochs(self, length):
        events = np.column_stack([self.event_samples, 0 * self.event_samples, self.markers])
        info = mne.create_info(list(self.channels), self.sfreq, "eeg")
        return mne.EpochsArray(self.extract_trials(length) * 1e-6, info, events)

    def to_dataframe(self):
        table = pd.DataFrame(self.microvolts.T.round(4), columns=self.channels)
        table.insert(0, "time", np.arange(len(table)) / self.sfreq)
        return table.assign(marker=self.make_trigger_channel())

    def to_events_table(self):
        return pd.DataFrame(
            {"onset": self.event_samples / self.sfreq, "duration": 0, "trial_type": self.markers}
        )

    def write(self, name):
        """Write the format of the suffix of ``name``. Epoched formats get 0.5 s trials."""
        path, n_samples = Path(name), self.sfreq // 2
        if name.endswith("-epo.fif"):
            self.to_epochs(n_samples).save(path, overwrite=True)
        elif name.endswith("-epo.set"):
            self.to_epochs(n_samples).export(path, overwrite=True)
        elif path.suffix == ".fif":
            self.to_raw().save(path, overwrite=True)
        elif path.suffix in (".edf", ".set"):
            self.to_raw().export(path, overwrite=True)
        elif path.suffix == ".vhdr":
            pybv.write_brainvision(
                data=self.microvolts * 1e-6,
                sfreq=self.sfreq,
                ch_names=list(self.channels),
                events=np.column_stack([self.event_samples, self.markers]),
                fname_base=path.stem,
                folder_out=path.parent,
            )
        elif path.suffix in (".csv", ".tsv"):
            separator = "," if path.suffix == ".csv" else "\t"
            self.to_dataframe().to_csv(path, sep=separator, index=False)
        elif path.suffix == ".npz":
            X = self.extract_trials(n_samples)
            np.savez(path, X=X, y=self.markers, sfreq=self.sfreq, channels=self.channels)
        else:
            getattr(self, f"write_{path.suffix[1:]}")(path)
        return name

    def write_edf(self, path, extra=(), unit="uV", scale=1, annotated=True):
        """Write an EDF. Each of ``extra`` is (label, values, sfreq) with an optional unit."""
        signals = [
            edfio.EdfSignal(row * scale, self.sfreq, label=name, physical_dimension=unit)
            for name, row in zip(self.channels, self.microvolts, strict=True)
        ]
        for label, values, sfreq, *units in extra:
            code_range = {"physical_range": (-32768, 32767)} if values.dtype.kind == "i" else {}
            header = {"label": label, "physical_dimension": units[0] if units else "uV"}
            signals.append(edfio.EdfSignal(values.astype(float), sfreq, **header, **code_range))
        pairs = zip(self.event_samples / self.sfreq, self.markers.astype(str), strict=True)
        annotations = [edfio.EdfAnnotation(onset, None, text) for onset, text in pairs if annotated]
        edfio.Edf(signals, annotations=annotations).write(path)
        return str(path)

    def write_set(self, path, events, **fields):
        """Write an EEGLAB struct. Each of ``events`` is a dict of its fields."""
        fields = {"data": self.microvolts.astype("f4"), "trials": 1, "xmin": 0} | fields
        fields |= {"nbchan": len(self.channels), "pnts": fields["data"].shape[1]}
        chanlocs = make_matlab_struct_array([{"labels": name} for name in self.channels])
        fields |= {
            "srate": float(self.sfreq),
            "chanlocs": chanlocs,
            "event": make_matlab_struct_array(events),
        }
        savemat(path, {"EEG": fields}, appendmat=False)
        return str(path)

    def write_mat(self, path):
        arrays = {"X": self.extract_trials(self.sfreq // 2), "y": self.markers, "sfreq": self.sfreq}
        savemat(path, arrays | {"channels": np.array(self.channels, object)})

    def write_fieldtrip(self, path):
        trials, times = np.empty((2, len(self.event_samples)), object)
        trials[:] = list(self.extract_trials(self.sfreq // 2))
        times.fill(np.arange(self.sfreq // 2) / self.sfreq)
        fields = {"trial": trials, "time": times, "label": np.array(self.channels, object)}
        savemat(path, {"data": fields | {"trialinfo": self.markers[:, None]}})

    def write_xdf(self, path, kept=slice(None), second_stream_name=None):
        """Write the samples ``kept`` as XDF. ``second_stream_name`` adds another EEG stream."""

        def pack_chunk(tag, stream_id, content):
            stream_bytes = struct.pack("<I", stream_id) if stream_id else b""
            content = struct.pack("<H", tag) + stream_bytes + content
            return struct.pack("<BI", 4, len(content)) + content

        def pack_stream(stream_id, name, stream_type, sfreq, labels, times, rows):
            channel_xml = "".join(
                f"<channel><label>{label}</label><unit>microvolts</unit></channel>"
                for label in labels
            )
            header = (
                f"<info><name>{name}</name><type>{stream_type}</type><nominal_srate>{sfreq}</nominal_srate>"
                f"<channel_count>{len(labels)}</channel_count>"
                f"<channel_format>{'float32' if sfreq else 'string'}</channel_format>"
                f"<desc><channels>{channel_xml}</channels></desc></info>"
            )
            samples = [
                struct.pack("<Bd", 8, XDF_START_SECONDS + t) + row
                for t, row in zip(times, rows, strict=True)
            ]
            count = struct.pack("<BI", 4, len(samples))
            return pack_chunk(2, stream_id, header.encode()) + pack_chunk(
                3, stream_id, count + b"".join(samples)
            )

        times = (np.arange(self.microvolts.shape[1]) / self.sfreq)[kept]
        rows = [row.astype("<f4").tobytes() for row in self.microvolts.T[kept]]
        texts = [bytes([1, len(str(marker))]) + str(marker).encode() for marker in self.markers]
        content = b"XDF:" + pack_chunk(1, 0, b"<info><version>1.0</version></info>")
        content += pack_stream(1, "amplifier", "EEG", self.sfreq, self.channels, times, rows)
        content += pack_stream(
            2, "stimuli", "Markers", 0, ["code"], self.event_samples / self.sfreq, texts
        )
        if second_stream_name:
            content += pack_stream(
                3, second_stream_name, "EEG", self.sfreq, self.channels, times, rows[::-1]
            )
        Path(path).write_bytes(content)
        return str(path)

    def write_lay(self, path):
        """Write a Persyst layout file and its data file."""
        np.round(self.microvolts.T * 1000).astype("<i4").tofile(path.with_suffix(".dat"))
        pairs = zip(self.event_samples / self.sfreq, self.markers, strict=True)
        lines = [
            *("[FileInfo]", f"File={path.stem}.dat", "FileType=Interleaved", "Calibration=0.001"),
            *(f"SamplingRate={self.sfreq}", f"WaveformCount={len(self.channels)}", "DataType=7"),
            *("[Patient]", "Sex=m", "Hand=r", "BirthDate=01/02/90", "TestDate=01/02/2020"),
            *("TestTime=10:00:00", "[ChannelMap]"),
            *(f"{name}={index}" for index, name in enumerate(self.channels, 1)),
            *("[Comments]", *(f"{onset},0,0,0,{marker}" for onset, marker in pairs)),
        ]
        path.write_text("\n".join(lines) + "\n")

    def write_raw(self, path):
        """Write EGI simple binary, which has numbered channels and one row per marker code."""
        codes, (n_channels, n_samples) = sorted(set(self.markers)), self.microvolts.shape
        version, start_time = 4, (2020, 1, 2, 10, 0, 0, 0)
        header = struct.pack(">i6hi", version, *start_time)
        header += struct.pack(">5hih", self.sfreq, n_channels, 1, 0, 0, n_samples, len(codes))
        header += b"".join(f"DIN{code}".encode() for code in codes)
        rows = np.vstack(
            [self.microvolts, *(self.make_trigger_channel() == code for code in codes)]
        )
        path.write_bytes(header + rows.T.astype(">f4").tobytes())

    def write_bdf(self, path, status=None):
        int24_range = (-(2**23), 2**23 - 1)
        status = self.make_trigger_channel(pulse_samples=3) if status is None else status
        signals = [
            edfio.BdfSignal(row, self.sfreq, label=name, physical_dimension="uV")
            for name, row in zip(self.channels, self.microvolts, strict=True)
        ]
        signals.append(
            edfio.BdfSignal(
                status.astype(float), self.sfreq, label="Status", physical_range=int24_range
            )
        )
        edfio.Bdf(signals).write(path)

    def write_gdf(self, path):
        """Write GDF 1.25, with 16-bit samples in records of one second."""
        n = len(self.channels)
        header = struct.pack(
            "<8s80s80s16sq44xqIII", b"GDF 1.25", b"X X".ljust(80), b" " * 80, b"2020010112000000",
            256 * (n + 1), self.seconds, 1, 1, n,
        )  # fmt: skip
        header += b"".join(name.encode().ljust(16) for name in self.channels) + b" " * 80 * n
        header += b"uV".ljust(8) * n + np.repeat([-100.0, 100.0], n).tobytes()
        header += np.repeat(np.array([-30000, 30000], "<i8"), n).tobytes() + b" " * 80 * n
        header += np.repeat(np.array([self.sfreq, 3], "<u4"), n).tobytes() + bytes(32 * n)
        records = np.round(self.microvolts * 300).astype("<i2").reshape(n, self.seconds, -1)
        events = (
            b"\x01" + self.sfreq.to_bytes(3, "little") + struct.pack("<I", len(self.event_samples))
        )
        events += (self.event_samples + 1).astype("<u4").tobytes()
        events += self.markers.astype("<u2").tobytes()
        path.write_bytes(header + records.transpose(1, 0, 2).tobytes() + events)
