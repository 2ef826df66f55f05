"""The ``onelayer`` command. Each subcommand imports what it needs, so that --help is fast."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
import warnings
from pathlib import Path

from onelayer.utils.errors import InputError
from onelayer.utils.streams import escape_unencodable_characters
from onelayer.utils.version import __version__

READER_OPTIONS = {
    "sfreq": ("HZ", "the sampling rate of a file that states none"),
    "unit": ("UNIT", "of the signal: V, mV, uV, nV or T"),
    "encoding": ("NAME", "of text that is not UTF-8, such as cp1252"),
    "separator": ("NAME", "of text: comma, semicolon, tab, space or pipe"),
    "decimal": ("NAME", "the decimal mark of text: point or comma"),
    "column_names": ("NAME", "of a text recording without a header"),
    "time_column": ("COLUMN", "of a text recording"),
    "time_unit": ("UNIT", "of that column: s, ms, us or ns"),
    "stream": ("NAME", "the XDF stream that holds the signal"),
    "channel_types": ("TYPE", "the channel types to decode, such as meg"),
    "trigger": ("CHANNEL", "the channel, column or stream that holds the markers"),
    "trigger_mask": ("BITS", "the bits of a trigger channel to use"),
    "idle": ("VALUE", "the marker value that means no event"),
    "trial_length": ("SECONDS", "after which a held marker starts another trial"),
    "label_column": ("COLUMN", "of the events, with the classes"),
    "onset_column": ("COLUMN", "of an event file"),
    "onset_unit": ("UNIT", "of that column: s, ms, 0.1ms, us, samples, samples_from_1 or order"),
}
"""The metavar and help of each study key that inspect and init accept as an option."""
LIST_OPTIONS = ("column_names", "channel_types")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onelayer", description="Tell from one trial of EEG which stimulus a person perceived."
    )
    parser.add_argument("--version", action="version", version=__version__)
    add_command = parser.add_subparsers(required=True, metavar="COMMAND").add_parser

    inspect = add_command("inspect", help="list a recording's channels, rate, length and markers")
    inspect.set_defaults(action=_run_inspect_command)
    inspect.add_argument("file", metavar="FILE")
    _add_reader_options(inspect)

    init = add_command("init", help="write a study for a recording or a directory of recordings")
    init.set_defaults(action=_run_init_command)
    init.add_argument("path", metavar="PATH", type=Path)
    init.add_argument("--into", metavar="DIR", type=Path, default=Path(), help="output directory")
    init.add_argument(
        "--classes", metavar="MARKER", nargs="+", help="the markers to decode; by default inferred"
    )
    _add_reader_options(init)

    run = add_command("run", help="run a study, with any of Snakemake's options and targets")
    run.set_defaults(action=_run_workflow_command)
    run.add_argument("study", metavar="STUDY", help="a YAML file, default, quick or thielen2021")
    run.add_argument(
        "options", nargs=argparse.REMAINDER, help="passed to Snakemake; --verbose shows its output"
    )

    predict = add_command("predict", help="label the events of recordings with a saved model")
    predict.set_defaults(action=_run_predict_command)
    predict.add_argument("model", metavar="MODEL")
    predict.add_argument("recordings", metavar="RECORDING", nargs="+")
    predict.add_argument("--marker", action="append", help="a marker to label (repeatable)")
    predict.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="a new TSV; by default standard output"
    )
    predict.add_argument(
        "--events", metavar="FILE", action="append", help="an event file (one per recording)"
    )
    return parser


def _add_reader_options(parser: argparse.ArgumentParser) -> None:
    for name, (metavar, description) in READER_OPTIONS.items():
        flag, nargs = f"--{name.replace('_', '-')}", "+" if name in LIST_OPTIONS else None
        parser.add_argument(flag, metavar=metavar, nargs=nargs, help=description)
    parser.add_argument("--events", metavar="FILE", help="a separate event file")


def main(arguments: list[str] | None = None) -> int:
    """Run the subcommand in ``arguments``, and return the exit status."""
    args = build_parser().parse_args(arguments)
    # Skip the garbage collection at exit, which takes a fifth of the time of a dry run.
    atexit.register(gc.freeze)
    escape_unencodable_characters(sys.stdout)
    try:
        return args.action(args) or 0
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


def _get_reader_config(args: argparse.Namespace) -> dict[str, object]:
    return {name: getattr(args, name) for name in READER_OPTIONS}


def _run_inspect_command(args: argparse.Namespace) -> None:
    from onelayer.scaffold.inspection import format_recording_overview

    print(format_recording_overview(args.file, args.events, _get_reader_config(args)))


def _run_init_command(args: argparse.Namespace) -> None:
    from onelayer.scaffold.writer import write_study

    config = _get_reader_config(args) | {"events": args.classes}
    print(write_study(args.path, args.into, config, args.events))


def _run_workflow_command(args: argparse.Namespace) -> int:
    from onelayer.pipeline.launch import run_workflow

    return 0 if run_workflow(args.study, args.options) else 1


def _run_predict_command(args: argparse.Namespace) -> None:
    from onelayer.api.prediction import predict, summarize_predictions
    from onelayer.utils.serialization import write_atomically, write_table

    if args.output and args.output.exists():
        raise InputError(f"--output {args.output} exists. Name a new file, or remove that one.")
    with warnings.catch_warnings(record=True) as caught_warnings:
        recordings = args.recordings if len(args.recordings) > 1 else args.recordings[0]
        table = predict(args.model, recordings, args.events, args.marker)
    if args.output:
        with write_atomically([args.output]) as (partial_path,):
            write_table(partial_path, table)
    else:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")  # a redirected table equals that of --output
        write_table(sys.stdout, table)
    messages = dict.fromkeys(str(warning.message) for warning in caught_warnings)
    print(summarize_predictions(table), *messages, sep="\n", file=sys.stderr)
