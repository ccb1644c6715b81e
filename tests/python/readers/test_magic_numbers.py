"""Each magic number that wlrun knows gives the right name. A real tool writes the file where one is at hand. Other
files have only the header that their format's specification gives, and `file` confirms those that it knows."""

import bz2
import gzip
import lzma
import os
import pickle
import re
import shutil
import sqlite3
import struct
import subprocess
import wave
import zipfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, NestedField

# netCDF4 sets HDF5_PLUGIN_PATH, and h5py would then load filters that were built for another libhdf5.
with mock.patch.dict(os.environ):
    import netCDF4

NOISE = np.random.default_rng(5).bytes(3000)
OID = b"oid sha256:" + b"0" * 64 + b"\nsize 12345\n"
SEVEN_ZIP = "7zz" if shutil.which("7zz") else "7z"


def content(data):
    return lambda path: path.write_bytes(data)


def header(data, known_as=None):
    """`known_as` is part of what `file` calls the format."""

    def write(path):
        path.write_bytes(data + bytes(600))
        if known_as:
            assert known_as in subprocess.check_output(["file", "--brief", path], text=True)

    return write


def sound(path):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(NOISE)


def tool(command):
    """The shell command turns the file `in.wav` into the file `out.x`."""

    def write(path):
        work = path.parent.parent
        sound(work / "in.wav")
        subprocess.run(command, shell=True, cwd=work, check=True, capture_output=True)
        (work / "out.x").rename(path)

    return write


def archive(*members):
    def write(path):
        with zipfile.ZipFile(path, "w") as file:
            for member in members:
                file.writestr(member, NOISE)

    return write


def database(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("create table t (a)")


def avro(path):
    schema = Schema(NestedField(1, "a", LongType(), required=True))
    with AvroOutputFile(PyArrowFileIO().new_output(str(path)), schema, "row") as file:
        file.write_block([Record(1)])


def netcdf(version):
    return lambda path: netCDF4.Dataset(path, "w", format=version).close()


def nifti(magic):
    return (struct.pack("<i", 348).ljust(344, b"\0") + magic).ljust(352, b"\0")


PICKLED = [{"a": NOISE}, [NOISE, 1], np.arange(3)]
FILES = {
    "a Git LFS pointer": [
        content(b"version https://git-lfs.github.com/spec/v1\n" + OID),
        content(b"version https://hawser.github.com/spec/v1\n" + OID),
    ],
    "a git-annex pointer": [content(b"/annex/objects/SHA256E-s12345--" + b"0" * 64 + b".bin\n")],
    "compressed with gzip": [content(gzip.compress(NOISE))],
    "compressed with zstd": [content(pa.compress(NOISE, "zstd", asbytes=True))],
    "compressed with xz": [content(lzma.compress(NOISE))],
    "compressed with lzma": [content(lzma.compress(NOISE, lzma.FORMAT_ALONE, preset=level)) for level in (0, 3, 6, 9)],
    "compressed with bzip2": [content(bz2.compress(NOISE, level)) for level in (1, 9)],
    "compressed with lz4": [content(pa.compress(NOISE, "lz4", asbytes=True)), header(b"\x02\x21\x4c\x18", "LZ4")],
    "compressed with Snappy": [header(b"\xff\x06\0\0sNaPpY", "snappy"), header(b"\x82SNAPPY\0\0\0\0\1")],
    "compressed with lzip": [tool("lzip -0 <in.wav >out.x")],
    "compressed with lzop": [tool("lzop <in.wav >out.x")],
    "compressed with `compress` (LZW)": [tool("compress -f <in.wav >out.x")],
    "a ZIP archive": [archive("a.txt"), archive()],
    "a 7z archive": [tool(f"{SEVEN_ZIP} a -t7z -mx1 out.x in.wav")],
    "a RAR archive": [header(b"Rar!\x1a\x07\x01\0", "RAR")],
    "a SquashFS image": [tool("mksquashfs in.wav out.x -processors 1 -mem 64M")],
    "a PyTorch file": [archive("archive/data.pkl"), content(pickle.dumps(0x1950A86A20F9469CFC6C, 2))],
    "a Python pickle": [content(pickle.dumps(value, protocol)) for value in PICKLED for protocol in (2, 3, 4, 5)],
    "a GGUF model": [header(b"GGUF\3\0\0\0")],
    "an Avro file": [avro],
    "a Hadoop SequenceFile": [header(b"SEQ\6", "Hadoop")],
    "an MXNet RecordIO file": [header(struct.pack("<II", 0xCED7230A, 600))],
    "a Riegeli or ArrayRecord file": [header(bytes.fromhex("83af70d10d884a3f"))],
    "an SQLite database": [database],
    "a DuckDB database": [header(NOISE[:8] + b"DUCK")],
    "a classic netCDF file": [netcdf(f"NETCDF3_{version}") for version in ("CLASSIC", "64BIT_OFFSET", "64BIT_DATA")],
    "an HDF4 file": [header(b"\x0e\x03\x13\x01", "(version 4)")],
    "a MATLAB file from before version 7.3": [header(b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM", "Matlab v5")],
    "a GRIB file": [header(b"GRIB\0\0\0\2", "GRIB")],
    "a FITS file": [header(b"SIMPLE  =                    T".ljust(80) + b"BITPIX  =".ljust(29) + b"8", "FITS")],
    "a ROOT file": [header(b"root" + struct.pack(">i", 62206), "ROOT")],
    "a DICOM file": [header(bytes(128) + b"DICM", "DICOM"), header(b"II*\0".ljust(128, b"\0") + b"DICM")],
    "a NIfTI file": [
        *(header(nifti(magic), "NIfTI-1") for magic in (b"n+1\0", b"ni1\0")),
        *(header(struct.pack("<i", 540) + magic + b"\r\n\x1a\n", "NIfTI-2") for magic in (b"n+2\0", b"ni2\0")),
    ],
    "an NRRD file": [header(b"NRRD0004\n")],
    "an MP4 or QuickTime file": [header(b"\0\0\0\x18ftypisom", "MP4"), header(b"\0\0\2\x60moov", "QuickTime")],
    "a Matroska or WebM video": [header(b"\x1a\x45\xdf\xa3\x87\x42\x82\x84webm", "WebM")],
    "an AVI video": [header(b"RIFF\x60\2\0\0AVI LIST", "AVI")],
    "a WAV audio file": [sound],
    "a FLAC audio file": [tool("flac in.wav -o out.x")],
    "an Ogg file": [tool("flac --ogg in.wav -o out.x")],
    "an MP3 audio file": [header(b"ID3" + bytes([version]), "ID3") for version in (2, 3, 4)],
    "a PDF document": [lambda path: Image.new("L", (9, 9)).save(path, "PDF")],
    "a WARC archive": [header(b"WARC/1.0\r\nWARC-Type: warcinfo\r\n", "WARC")],
}


@pytest.mark.parametrize("description", FILES)
def test_a_file_is_named_by_its_magic_number(existing, description):
    path = existing / "a.bin"
    for write in FILES[description]:
        write(path)
        assert f"is {description}" in existing.error("unknown_format")["message"]
        path.unlink()


def test_the_table_has_every_kind_of_file():
    source = (Path(__file__).parents[3] / "src/format/foreign.rs").read_text()
    descriptions = re.findall(r'(?:&str = |^    \()"(.+?)"', source, re.MULTILINE)
    assert len(set(descriptions)) == len(FILES)
    assert all(description.startswith(tuple(FILES)) for description in descriptions)
